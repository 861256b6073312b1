import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { LOOPBACK } from '../../worker/local/ports.js';
import type { DataFile, SharedTable } from './shared-table.js';

export interface SeenRequest {
  kind: 'version' | 'metadata' | 'query' | 'file';
  table: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: { version?: number; startingVersion?: number; endingVersion?: number; maxFiles?: number; pageToken?: string };
  fileId?: string;
  status?: number;
}

/** A number is an HTTP status. The others begin as a 200, and go wrong after the first file or half the bytes. */
export type Fault = number | 'error after 200' | 'no end' | 'cut' | 'hang';

const API = /^\/delta-sharing\/shares\/share\/schemas\/default\/tables\/([^/]+)\/(version|metadata|query)$/;
const STORAGE = /^\/storage\/([^/]+)\/([^/]+)\.parquet\?signature=(\w+)$/;

/**
 * A Delta Sharing server for the tables `share.default.*`, in the parquet response format. It also stands in for the
 * storage, on the same origin: a client that sent its token wherever the origin matched would be seen to.
 */
export class SharingServer {
  readonly tables = new Map<string, SharedTable>();
  readonly requests: SeenRequest[] = [];
  token = `token-${randomBytes(16).toString('hex')}`;
  /** The most files in a reply to a client that asks for pages. */
  pageSize = 10_000;
  /** Asked before each reply. */
  faultFor: (request: SeenRequest) => Fault | undefined = () => undefined;
  private signature = '';
  private readonly signed = new Map<string, DataFile>();
  private readonly server: Server = createServer((request, response) => {
    this.answer(request, response).catch(() => response.destroy());
  });

  static async start(): Promise<SharingServer> {
    const sharing = new SharingServer();
    sharing.expireUrls();
    await once(sharing.server.listen(0, LOOPBACK), 'listening');
    return sharing;
  }

  private get origin(): string {
    return `http://${LOOPBACK}:${(this.server.address() as AddressInfo).port}`;
  }

  get profile() {
    return { shareCredentialsVersion: 1, endpoint: `${this.origin}/delta-sharing/`, bearerToken: this.token };
  }

  /** Shares the table, and gives the `input` of a firehose that reads it. */
  share(name: string, table: SharedTable, settings: object = {}) {
    this.tables.set(name, table);
    const location = { config: JSON.stringify(this.profile), share: 'share', schema: 'default', table: name };
    return { type: 'DELTA_SHARING', delta_sharing: { ...location, scheduler: { cron: '0 0 1 1 *' }, ...settings } };
  }

  expireUrls(): void {
    this.signature = `signed${randomBytes(8).toString('hex')}`;
  }

  async stop(): Promise<void> {
    this.server.close().closeAllConnections();
    await once(this.server, 'close');
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url = '', headers } = request;
    const [, name = '', kind = 'file'] = API.exec(url) ?? [];
    const [, owner = name, fileId, signature] = STORAGE.exec(url) ?? [];
    const body = JSON.parse((await text(request)) || '{}') as SeenRequest['body'];
    const seen = {
      kind,
      table: owner,
      url,
      headers,
      body,
      fileId: fileId && decodeURIComponent(fileId),
    } as SeenRequest;
    this.requests.push(seen);
    const refuse = (status: number, message: string) => {
      seen.status = status;
      response.writeHead(status, { 'content-type': 'application/json', ...(status === 429 && { 'retry-after': '1' }) });
      response.end(JSON.stringify({ errorCode: 'REFUSED', message }));
    };

    const fault = this.faultFor(seen);
    const table = this.tables.get(owner);
    if (typeof fault === 'number') return refuse(fault, 'A fault, as ordered.');
    if (!table) return refuse(404, 'No such table.');
    if (seen.fileId) {
      if (signature !== this.signature) return refuse(403, 'The URL has expired.');
      return sendFile(this.signed.get(`${owner}/${seen.fileId}`)!, request, response, fault);
    }
    // It quotes the token, as a careless server would.
    if (headers.authorization !== `Bearer ${this.token}`) return refuse(401, `Unknown: ${headers.authorization}`);
    const asked = body.version ?? body.startingVersion;
    if (asked !== undefined && !table.historyShared) return refuse(400, 'The history of this table is not shared.');
    if (Math.max(asked ?? 0, body.endingVersion ?? 0) > table.version) return refuse(400, 'No such version.');
    this.sendLines(seen, table, response, fault);
  }

  private sendLines(seen: SeenRequest, table: SharedTable, response: ServerResponse, fault: Fault | undefined): void {
    const { kind, body, headers } = seen;
    const [latest = table.version, start = 0] = body.pageToken?.split('-').map(Number) ?? [];
    const version = body.version ?? body.startingVersion ?? latest;
    const promisesEnd = /includeendstreamaction=true/i.test(String(headers['delta-sharing-capabilities']));
    response.writeHead(200, {
      'content-type': 'application/x-ndjson; charset=utf-8',
      'delta-table-version': version,
      'delta-sharing-capabilities': `responseformat=parquet${promisesEnd ? ';includeendstreamaction=true' : ''}`,
    });
    if (kind === 'version') return void response.end();

    const actions = kind === 'query' ? this.actionsOf(seen, table, latest) : [];
    const end = start + (body.maxFiles ? Math.min(body.maxFiles, this.pageSize) : Infinity);
    const metaData = { ...table.metadataAt(version), version: body.startingVersion };
    const lines: object[] = [
      { protocol: table.protocol },
      { metaData },
      ...actions.slice(start, fault ? start + 1 : end),
    ];
    const nextPageToken = end < actions.length ? `${latest}-${end}` : undefined;
    if (fault === 'error after 200') lines.push({ endStreamAction: { errorMessage: 'The listing broke off.' } });
    if (!fault && (promisesEnd || body.maxFiles)) lines.push({ endStreamAction: { nextPageToken } });
    const content = lines.map((line) => `${JSON.stringify(line)}\n`).join('');
    if (fault === 'cut') response.write(content, () => response.destroy());
    else if (fault !== 'hang') response.end(content);
  }

  /** Predicates are hints, and this server ignores them. */
  private actionsOf({ body, table: name }: SeenRequest, table: SharedTable, latest: number): object[] {
    const sign = (file: DataFile, more = {}) => {
      const { id, size, partitionValues } = file;
      this.signed.set(`${name}/${id}`, file);
      const url = `${this.origin}/storage/${name}/${encodeURIComponent(id)}.parquet?signature=${this.signature}`;
      return { url, id, size, partitionValues, ...more };
    };
    const { startingVersion, endingVersion = latest } = body;
    if (startingVersion === undefined)
      return table.filesAt(body.version ?? latest).map((file) => ({ file: sign(file) }));
    return table.commits.flatMap(({ add, remove, dataChange, columns }, version) => {
      if (version < startingVersion || version > endingVersion || !dataChange) return [];
      const commit = { version, timestamp: version * 1000 };
      return [
        ...(columns && version > startingVersion ? [{ metaData: { ...table.metadataAt(version), version } }] : []),
        ...add.map((file) => ({ add: sign(file, commit) })),
        ...remove.map((file) => ({ remove: sign(file, commit) })),
      ];
    });
  }
}

async function sendFile({ path, size }: DataFile, request: IncomingMessage, response: ServerResponse, fault?: Fault) {
  const [range, from = 0, to] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? '') ?? [];
  const [start, end] = [Number(from), Math.min(size - 1, Number(to || Infinity))];
  response.writeHead(range ? 206 : 200, {
    'content-length': end - start + 1,
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${start}-${end}/${size}` }),
  });
  if (request.method === 'HEAD') return void response.end();
  const content = createReadStream(path, { start, end: fault ? end >> 1 : end, highWaterMark: 1 << 20 });
  await pipeline(content, response, { end: !fault });
  if (fault === 'cut') response.destroy();
}
