import Fastify from 'fastify';
import type { Services } from '../adapters/services.js';

export interface RunningApi {
  url: string;
  /** Answers the requests in flight, then closes. */
  stop(): Promise<void>;
}

export async function startApi({ settings }: Services): Promise<RunningApi> {
  const app = Fastify();
  const url = await app.listen(settings.listen);
  return { url, stop: () => app.close() };
}
