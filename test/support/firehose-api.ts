import { readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { FirehoseStatus, FlushReport, RunReport } from '../../jobs/firehose/reports.js';
import { isHidden } from '../../jobs/pull/choose-files.js';
import type { SftpServer } from './sftp-server.js';

export interface ApiReply<Body = Record<string, unknown>> {
  status: number;
  headers: Headers;
  body: Body;
}

type Fields = Record<string, unknown>;

/** The configuration of a firehose that delivers to `partner`. `sftp` adds to `output.sftp`. */
export function firehoseDocument({ connection }: Pick<SftpServer, 'connection'>, file: Fields = {}, sftp: Fields = {}) {
  const { host, port, username, password, ...options } = connection;
  const login = { basic_auth: { user_id: username, password }, ...options };
  return {
    output: {
      type: 'SFTP',
      target: `${host}:${port}`,
      sftp: { ...login, file: { path: 'file.csv', ...file }, ...sftp },
    },
  };
}

/** One API node, as a producer and an administrator use it. */
export class FirehoseApi {
  constructor(
    readonly url: string,
    readonly token: string | undefined,
  ) {}

  /** A body that is neither text nor bytes is sent as JSON. */
  async call<Body = Fields>(
    method: string,
    path: string,
    body?: unknown,
    headers: Record<string, string> = {},
  ): Promise<ApiReply<Body>> {
    const response = await fetch(this.url + path, {
      method,
      headers: { ...(this.token && { authorization: this.token }), 'content-type': 'application/json', ...headers },
      body: typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: JSON.parse(text || 'null') as Body };
  }

  /** Resolves to the new firehose's id. */
  async create(...settings: Parameters<typeof firehoseDocument>): Promise<string> {
    return bodyOf(201, await this.call<{ id: string }>('POST', '/v1/configs', firehoseDocument(...settings))).id;
  }

  post(ids: string, body: unknown, headers?: Record<string, string>): Promise<ApiReply> {
    return this.call('POST', `/v1/webhook?firehose-ids=${ids}`, body, headers);
  }

  /** Like `post`, and must be accepted. */
  async send(ids: string, body: unknown, headers?: Record<string, string>): Promise<void> {
    bodyOf(202, await this.post(ids, body, headers));
  }

  async flush(id: string, wait = '90s'): Promise<FlushReport> {
    return (await this.call<FlushReport>('POST', `/v1/configs/${id}/flush?wait=${wait}`)).body;
  }

  async run(id: string, wait = '90s'): Promise<RunReport> {
    return (await this.call<RunReport>('POST', `/v1/configs/${id}/run?wait=${wait}`)).body;
  }

  async status(id: string): Promise<FirehoseStatus> {
    return bodyOf(200, await this.call<FirehoseStatus>('GET', `/v1/configs/${id}/status`));
  }
}

function bodyOf<Body>(expected: number, { status, body }: ApiReply<Body>): Body {
  if (status !== expected) throw new Error(`The API answered ${status}: ${JSON.stringify(body)}`);
  return body;
}

/** The paths of the files under `folder`, hidden ones too. */
export function pathsIn(folder: string): string[] {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return entries
    .map(({ parentPath, name }) => relative(folder, join(parentPath, name)))
    .sort((one, other) => one.localeCompare(other, 'en', { numeric: true }));
}

/** Leaves out temporary files, which may be renamed at any moment. */
export const visiblePathsIn = (folder: string): string[] => pathsIn(folder).filter((path) => !isHidden(path));

/** The text of each file under `folder`, by its path. */
export const filesIn = (folder: string, paths = pathsIn(folder)): Record<string, string> =>
  Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path), 'utf8')]));

/** The file appears whole, and old enough to need no wait. */
export function dropFile(folder: string, name: string, content: Buffer | string): void {
  const [hidden, anHourAgo] = [join(folder, '.upload'), new Date(Date.now() - 3_600_000)];
  writeFileSync(hidden, content);
  utimesSync(hidden, anHourAgo, anHourAgo);
  renameSync(hidden, join(folder, name));
}
