import { deepEqual } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { fireFaults, seededRandom, startCluster, uploadFaults } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { filesIn, FirehoseApi } from '../support/firehose-api.js';
import { Stack } from '../support/stack.js';

/** One file of one server, four times over. The last is written in place. */
const FIREHOSES = [
  { file: { path: 'in/orders.csv' } },
  { file: { path: '/in/orders.csv' } },
  { file: { path: './in/orders.csv' }, host: 'localhost' },
  { file: { path: 'in/orders.csv', atomic: false } },
];
/** Leaves the others time to choose the same name. */
const LONGEST_RENAME_MS = 40;

/**
 * Several firehoses send rows and documents to one path, on a server whose rename overwrites, while workers are killed
 * and the line is cut. Throws if a message is lost, doubled or cut.
 */
export async function crashOnePath({ seed, forMs }: { seed: number; forMs: number }) {
  const env = { QUAYSIDE_DELIVERY_DELAY: '100ms', QUAYSIDE_SWEEP_EVERY: '5s' };
  const [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
  const random = seededRandom(-seed);
  partner.faults.renameOverwrites = true;
  partner.faults.before = ({ type }) => (type === 'rename' ? sleep(random() * LONGEST_RENAME_MS) : undefined);
  const sending = new AbortController();
  try {
    const { apiUrls, faults } = await startCluster(stack);
    const nodes = apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    const [api] = nodes as [FirehoseApi];
    const ids = await Promise.all(
      FIREHOSES.map(({ file, host = partner.connection.host }) =>
        api.create({ connection: { ...partner.connection, host } }, file),
      ),
    );
    const traffic = sendUntil(sending.signal, nodes, ids, random);
    traffic.catch(() => {});
    // Each killed worker holds its deliveries up for 15 s, which the short form has time for once.
    const kills = forMs > 0 ? faults : { 'kill worker 1': faults['kill worker 1']! };
    const tallies = await Promise.all(
      [kills, uploadFaults(partner)].map((menu, place) => fireFaults(menu, seededRandom(seed + place / 2), { forMs })),
    );
    sending.abort();
    const accepted = await traffic;

    const states = await Promise.all(ids.map(async (id) => (await api.flush(id, '100s')).state));
    deepEqual(new Set(states), new Set(['delivered']));
    const files = Object.values(filesIn(partner.folder));
    const arrived = files.flatMap((text) => text.split('\n').slice(1, -1)).map(Number);
    const times = new Uint8Array(accepted);
    for (const number of arrived) times[number]!++;
    const [lost, twice] = [(count = 0) => count === 0, (count = 0) => count > 1].map((isWrong) =>
      [...times.keys()].filter((number) => isWrong(times[number])),
    );
    const overwritten = partner.fired.filter((name) => name === 'renameOverwrites').length;
    deepEqual({ lost, twice, overwritten }, { lost: [], twice: [], overwritten: 0 });
    return { fired: Object.assign({}, ...tallies) as Record<string, number>, accepted, files: files.length };
  } finally {
    sending.abort();
    await Promise.all([stack.stop(), partner.stop()]);
  }
}

/** In each round every firehose gets a numbered row or document, and all are flushed together. Resolves to how many. */
async function sendUntil(stop: AbortSignal, nodes: FirehoseApi[], ids: string[], random: () => number) {
  const anyNode = () => nodes[Math.floor(random() * nodes.length)]!;
  async function send(id: string, n: number, isDocument: boolean): Promise<void> {
    const headers = {
      'idempotency-key': `request ${n}`,
      ...(isDocument && { 'content-type': 'text/plain', 'file-path': 'in/note.txt' }),
    };
    for (const giveUpMs = Date.now() + 120_000; Date.now() < giveUpMs; await sleep(50)) {
      const reply = await anyNode()
        .post(id, isDocument ? `n\n${n}\n` : { n }, headers)
        .catch(() => undefined);
      if (reply?.status === 202) return;
    }
    throw new Error(`Message ${n} was not accepted.`);
  }

  let next = 0;
  while (!stop.aborted) {
    const isDocument = random() < 0.5;
    await Promise.all(ids.map((id) => send(id, next++, isDocument)));
    await Promise.allSettled(ids.map((id) => anyNode().flush(id, '0s')));
    await sleep(random() * 400);
  }
  return next;
}
