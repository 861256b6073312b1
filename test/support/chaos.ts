import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import type { FaultServer } from './fault-server.js';
import type { Faults } from './faults.js';
import type { QuaysideProcess } from './quayside-process.js';
import type { Stack } from './stack.js';
import { until } from './wait.js';

/** Each resolves once its fault has struck and what it broke is running again. */
export type FaultMenu = Record<string, () => Promise<void>>;

/** A fault on a line waits for traffic, which may be slow, and held up by other faults. */
export const STRIKE_WITHIN_MS = 400_000;

/** Numbers from 0 up to 1 that follow from the seed. */
export function seededRandom(seed: number): () => number {
  let count = 0;
  return () => createHash('sha256').update(`${seed}/${count++}`).digest().readUInt32BE() / 2 ** 32;
}

/** Two API nodes and two workers, and the faults that kill each of them and the servers under them. */
export async function startCluster(stack: Stack): Promise<{ apiUrls: string[]; faults: FaultMenu }> {
  const addresses = [`${LOOPBACK}:${await freePort()}`, `${LOOPBACK}:${await freePort()}`];
  const starts: [string, () => Promise<QuaysideProcess>][] = addresses.flatMap((address, place) => [
    [`kill API node ${place + 1}`, () => stack.serve('api', { QUAYSIDE_LISTEN: address })],
    [`kill worker ${place + 1}`, () => stack.serve('worker')],
  ]);
  const faults: FaultMenu = {};
  await Promise.all(
    starts.map(async ([name, start]) => {
      let running = await start();
      faults[name] = async () => {
        const { child, stderr } = running;
        await running.stop('SIGKILL');
        if (child.signalCode !== 'SIGKILL' || !child.killed)
          throw new Error(`Before "${name}" it had ended by itself:\n${stderr}`);
        running = await start();
      };
    }),
  );
  for (const server of ['temporal', 'minio'] as const)
    faults[`kill ${server}`] = () => stack.killServer(server).then(() => stack.startServer(server));
  return { apiUrls: addresses.map((address) => `http://${address}`), faults };
}

/** Each waits for an upload to strike, so something must be delivering. */
export function uploadFaults(partner: FaultServer): FaultMenu {
  const strike = (faults: () => Faults) => async () => {
    const firedBefore = partner.fired.length;
    const [name] = Object.keys(faults()) as [keyof Faults];
    Object.assign(partner.faults, faults());
    await until(`${name} has struck`, () => partner.fired.includes(name, firedBefore), STRIKE_WITHIN_MS);
  };
  return {
    'cut an upload': strike(() => ({ cut: { during: 'write', offset: 5 } })),
    'cut before a rename': strike(() => ({ cutBeforeRename: 1 })),
    "lose a rename's reply": strike(() => ({ loseRenameReply: 1 })),
    'cut after a rename': strike(() => ({ cutAfterRename: 1 })),
  };
}

/** Fires every fault once a round, in a seeded order, until `forMs` have passed. Resolves to how often each fired. */
export async function fireFaults(faults: FaultMenu, random: () => number, { forMs = 0, longestPauseMs = 1_000 } = {}) {
  const fired: Record<string, number> = {};
  const endMs = Date.now() + forMs;
  do {
    const round = Object.keys(faults)
      .sort()
      .map((name) => ({ name, place: random() }));
    for (const { name } of round.sort((one, other) => one.place - other.place)) {
      await sleep(random() * longestPauseMs);
      await faults[name]!();
      fired[name] = (fired[name] ?? 0) + 1;
    }
  } while (Date.now() < endMs);
  return fired;
}
