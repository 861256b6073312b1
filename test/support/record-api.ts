import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { LOOPBACK } from '../../worker/local/ports.js';

export interface ApiRequest {
  method: string;
  /** As it was sent. */
  path: string;
  id: string;
  headers: IncomingHttpHeaders;
  body: Record<string, unknown> | undefined;
}

export type ApiReply = number | { status: number; headers?: Record<string, string>; body?: string };

/** A REST collection at `/records`, as plain as they come: it knows no idempotency keys. */
export class RecordApi {
  readonly records = new Map<string, unknown>();
  readonly requests: ApiRequest[] = [];
  /** Answers in the collection's place, unless it gives nothing. `apply` does what the collection would. */
  intercept: (request: ApiRequest, apply: () => number) => ApiReply | undefined | Promise<ApiReply | undefined> = () =>
    undefined;

  private readonly server = createServer((incoming, response) => {
    const answer = async () => {
      const { method = '', url: path = '', headers } = incoming;
      const sent = await text(incoming);
      const body = sent ? (JSON.parse(sent) as Record<string, unknown>) : undefined;
      const id = method === 'POST' ? String(body?.[this.idField]) : decodeURIComponent(path.slice('/records/'.length));
      const request = { method, path, id, headers, body };
      this.requests.push(request);
      const reply = (await this.intercept(request, () => this.apply(request))) ?? this.apply(request);
      const { status, ...rest } = typeof reply === 'number' ? { status: reply, headers: {}, body: '' } : reply;
      response.writeHead(status, rest.headers).end(rest.body);
    };
    answer().catch(() => response.destroy());
  });

  private constructor(private readonly idField: string) {}

  static async start(idField: string): Promise<RecordApi> {
    const api = new RecordApi(idField);
    await once(api.server.listen(0, LOOPBACK), 'listening');
    return api;
  }

  get url(): string {
    return `http://${LOOPBACK}:${(this.server.address() as AddressInfo).port}/records`;
  }

  /** The settings under `load.http`. */
  get settings(): Record<'create' | 'update' | 'delete', string> {
    const one = `${this.url}/{${this.idField}}`;
    return { create: `POST ${this.url}`, update: `PUT ${one}`, delete: `DELETE ${one}` };
  }

  async stop(): Promise<void> {
    this.server.close().closeAllConnections();
    await once(this.server, 'close');
  }

  private apply({ method, id, body }: ApiRequest): number {
    if (method === 'DELETE') return this.records.delete(id) ? 204 : 404;
    if (this.records.has(id) === (method === 'POST')) return method === 'POST' ? 409 : 404;
    this.records.set(id, body);
    return method === 'POST' ? 201 : 200;
  }
}
