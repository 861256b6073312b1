import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSweepActivities } from '../activities/upkeep.js';
import { failureOf } from '../domain/failures.js';
import { INTERNAL } from '../domain/layout.js';
import { redact } from '../domain/redaction.js';
import { mendSchedules } from '../jobs/firehose/input/schedule.js';
import { storeAlarm } from '../jobs/status/alerts.js';
import { tidyEventLog } from '../jobs/status/collect-events.js';
import type { Services } from '../platform/services.js';
import type { Store } from '../platform/store/store.js';

const TURNS = `${INTERNAL}sweeps/`;
const REMOVE_EVERY_TURNS = 10;
const TIDY_EVERY_MS = 3_600_000;
const CLAIM_LIMIT_MS = 10_000;
const TEMPORAL_LIMIT_MS = 5 * 60_000;
/** Node's timers overflow after 24 days. */
const LONGEST_SLEEP_MS = 24 * 3_600_000;

/**
 * Sweeps once in each span of `everyMs`, unless another worker has. This is not left to a schedule, which would cost six of
 * Temporal's actions each time, and could send no alert while Temporal is down.
 */
export function startSweeper(services: Services, everyMs: number): { stop(): Promise<void> } {
  const { store, temporal, log } = services;
  const { wakePending, sendAlerts } = createSweepActivities(services);
  const alarm = storeAlarm(services);
  const stopped = new AbortController();
  const running = new Map<string, Promise<unknown>>();

  /** A task that hangs skips its next runs, and does not delay the other tasks. */
  function begin(task: string, work: () => Promise<unknown>): void {
    if (running.has(task) || stopped.signal.aborted) return;
    const warn = (error: unknown) => log.warn(`The sweep could not ${task}: ${redact(failureOf(error).message)}`);
    running.set(
      task,
      work()
        .catch(warn)
        .finally(() => running.delete(task)),
    );
  }
  const inTime = (work: () => Promise<unknown>) => () =>
    temporal.connection.withDeadline(Date.now() + TEMPORAL_LIMIT_MS, work);

  async function sweep(turn: number): Promise<void> {
    try {
      if (!(await claim(store, turn * everyMs))) return;
    } finally {
      begin('check that the bucket accepts writes', alarm);
    }
    begin('wake the workflows with pending work', inTime(wakePending));
    begin('record problems and send alerts', sendAlerts);
    if ((turn * everyMs) % TIDY_EVERY_MS < everyMs) begin('tidy the event log', () => tidyEventLog(services));
    begin(
      'update the schedules of inputs',
      inTime(() => mendSchedules(services)),
    );
    if (turn % REMOVE_EVERY_TURNS === 0) begin('remove its old claims', () => removeClaims(store, turn * everyMs));
  }

  void (async () => {
    for (let last: number | undefined; !stopped.signal.aborted;) {
      const turn = Math.floor(Date.now() / everyMs);
      if (turn !== last) begin('start', () => sweep(turn));
      last = turn;
      const waitMs = Math.min((turn + 1) * everyMs - Date.now(), LONGEST_SLEEP_MS);
      await sleep(Math.max(1, waitMs), undefined, { signal: stopped.signal }).catch(() => {});
    }
  })();

  return {
    async stop() {
      stopped.abort();
      await Promise.all(running.values());
    },
  };
}

/** A claim only spares the other workers the same work: sweeps that overlap do no harm. */
const claim = (store: Store, dueMs: number): Promise<boolean> =>
  store.with({ signal: AbortSignal.timeout(CLAIM_LIMIT_MS) }).create(`${TURNS}${dueMs}`, randomUUID());

async function removeClaims(store: Store, beforeMs: number): Promise<void> {
  const keys = (await store.listAll(TURNS)).map(({ key }) => key);
  await store.remove(keys.filter((key) => Number(key.slice(TURNS.length)) < beforeMs));
}
