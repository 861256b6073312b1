import { equal } from 'node:assert/strict';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { FirehoseApi, pathsIn } from '../../test/support/firehose-api.js';
import { startOpenSsh, type OpenSshServer } from '../../test/support/openssh.js';
import { Stack } from '../../test/support/stack.js';
import { wholeLines } from '../../formats/whole-lines.js';
import { peakMemoryMb } from '../bench.js';

export const NDJSON = { 'content-type': 'application/x-ndjson' };

export interface Rig {
  stack: Stack;
  api: FirehoseApi;
  /** Its `connection` goes through the delay. */
  partner: OpenSshServer;
  /** The most that the API and the worker have held. */
  memory(): Promise<string>;
}

/** One API node, one worker, and OpenSSH at the given round trip. */
export async function withRig(roundTripMs: number, work: (rig: Rig) => Promise<void>): Promise<void> {
  const [stack, server] = await Promise.all([Stack.start({ env: { QUAYSIDE_LOG_LEVEL: 'warn' } }), startOpenSsh()]);
  const proxy =
    roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
  try {
    const [node, worker] = await Promise.all([stack.serve('api'), stack.serve('worker')]);
    const port = proxy?.port ?? server.port;
    await work({
      stack,
      api: new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN),
      partner: { ...server, port, connection: { ...server.connection, port } },
      memory: async () =>
        `peak MB: API ${await peakMemoryMb(node.child.pid)}, worker ${await peakMemoryMb(worker.child.pid)}`,
    });
  } finally {
    await Promise.all([stack.stop(), proxy?.stop(), server.stop()]);
  }
}

export async function flush(api: FirehoseApi, id: string): Promise<void> {
  equal((await api.flush(id, '1h')).state, 'delivered');
}

/** Checks that the CSV files under `folder` hold the orders from 0 to `count`, each once. */
export async function checkOrders(folder: string, count: number): Promise<void> {
  const seen = new Uint8Array(count);
  let rows = 0;
  for (const path of pathsIn(folder)) {
    for await (const lines of wholeLines(createReadStream(join(folder, path), { highWaterMark: 1 << 22 }), 1 << 22)) {
      for (let at = 0; at < lines.length; at = lines.indexOf(10, at) + 1) {
        const number = Number.parseInt(lines.toString('latin1', at, at + 12));
        if (Number.isNaN(number)) continue;
        seen[number] = 1;
        rows++;
      }
    }
  }
  equal(rows, count);
  equal(seen.indexOf(0), -1);
}
