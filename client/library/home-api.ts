import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isRunning } from '../../adapters/process-ids.js';
import { homeOf } from '../../adapters/settings.js';

/** The API that was last started with this `QUAYSIDE_HOME`. */
interface HomeApi {
  url: string;
  pid: number;
  servers: string;
}

const SERVER_VARIABLES = [
  'TEMPORAL_ADDRESS',
  'TEMPORAL_NAMESPACE',
  'TEMPORAL_PROFILE',
  'TEMPORAL_CONFIG_FILE',
  'MINIO_ENDPOINT',
  'MINIO_BUCKET',
];

const notePath = (): string => join(homeOf(process.env), 'api.json');
const namedServers = (): string => SERVER_VARIABLES.map((name) => process.env[name]).join();

export const noteHomeApi = (url: string): Promise<void> =>
  writeFile(notePath(), JSON.stringify({ url, pid: process.pid, servers: namedServers() } satisfies HomeApi));

export const findHomeApi = (): Promise<HomeApi | undefined> =>
  readFile(notePath(), 'utf8')
    .then((text) => JSON.parse(text) as HomeApi)
    .catch(() => undefined);

/** Its URL, if it can stand in for this command: it runs, on the Temporal and the bucket that this command would use. */
export async function apiOnSameServers(): Promise<string | undefined> {
  const api = await findHomeApi();
  return api?.servers === namedServers() && (await isRunning(api.pid)) ? api.url : undefined;
}
