import { equal } from 'node:assert/strict';
import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { createGunzip } from 'node:zlib';
import { wholeLines } from '../../formats/file-chunks.js';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { FirehoseApi, pathsIn } from '../../test/support/firehose-api.js';
import { startOpenSsh } from '../../test/support/openssh.js';
import { startRclone } from '../../test/support/rclone.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import { Stack } from '../../test/support/stack.js';
import { execute, peakMemoryMb, seconds } from '../bench.js';
import type { Link, Remote } from '../pull/partner.js';

export const NDJSON = { 'content-type': 'application/x-ndjson' };

export interface Rig {
  stack: Stack;
  api: FirehoseApi;
  /** Its `connection` goes through the delay. Only OpenSSH has a `keyFile`. */
  partner: SftpServer & { keyFile: string };
  /** The same server, for the peers. */
  remote: Remote;
  /** In words. */
  link: string;
  /** Times `work` once nothing is left to write back from before it, which the store's writes would wait for. */
  time(work: () => Promise<unknown>): Promise<number>;
  /** The most that the API and the worker have held. */
  memory(): Promise<string>;
}

/** One API node, one worker, and the partner's server at the given round trip. */
export async function withRig(
  roundTripMs: number,
  work: (rig: Rig) => Promise<void>,
  kind?: Link['server'],
): Promise<void> {
  const [stack, server] = await Promise.all([
    Stack.start({ env: { QUAYSIDE_LOG_LEVEL: 'warn' } }),
    kind === 'rclone' ? startRclone() : startOpenSsh(),
  ]);
  const proxy =
    roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
  try {
    const [node, worker] = await Promise.all([stack.serve('api'), stack.serve('worker')]);
    const port = proxy?.port ?? server.port;
    const { username, password } = server.connection;
    const keyFile = 'keyFile' in server ? String(server.keyFile) : '';
    await work({
      stack,
      api: new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN),
      partner: { ...server, keyFile, port, connection: { ...server.connection, port } },
      remote: { port, username, password, keyFile, directory: server.directory },
      link: `${roundTripMs} ms${kind === 'rclone' ? ', to `rclone serve sftp`' : ''}`,
      time: (work) => execute('sync', ['--file-system', stack.folder]).then(() => seconds(work)),
      memory: async () =>
        `peak MB: API ${await peakMemoryMb(node.child.pid)}, worker ${await peakMemoryMb(worker.child.pid)}`,
    });
  } finally {
    await Promise.all([stack.stop(), proxy?.stop(), server.stop()]);
    await Promise.all([stack.folder, server.folder].map((folder) => rm(folder, { recursive: true })));
  }
}

export async function flush(api: FirehoseApi, id: string): Promise<void> {
  equal((await api.flush(id, '1h')).state, 'delivered');
}

/** Checks that the files under `folder` hold the messages from 0 to `count`, each once. */
export async function checkOrders(folder: string, count: number): Promise<void> {
  const seen = new Uint8Array(count);
  let rows = 0;
  for (const path of pathsIn(folder)) {
    const file = createReadStream(join(folder, path), { highWaterMark: 1 << 22 });
    const numberAt = path.endsWith('.json') ? '{"n":'.length : 0;
    for await (const lines of wholeLines(path.endsWith('.gz') ? file.pipe(createGunzip()) : file, 1 << 22)) {
      for (let at = 0; at < lines.length; at = lines.indexOf('\n', at) + 1) {
        const number = Number.parseInt(lines.toString('latin1', at + numberAt, at + numberAt + 12));
        if (Number.isNaN(number)) continue;
        seen[number] = 1;
        rows++;
      }
    }
  }
  equal(rows, count);
  equal(seen.indexOf(0), -1);
}
