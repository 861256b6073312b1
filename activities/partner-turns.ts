import { Context } from '@temporalio/activity';
import { WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { redact } from '../domain/redaction.js';
import { WAKE_SIGNAL, type NoTurn } from '../domain/task-queues.js';
import { progressLimitMsOf } from '../jobs/firehose/delivery/progress.js';
import { spareDescriptors } from '../platform/open-files.js';
import { queueReporter, type PartnerQueue } from '../platform/partner-queues.js';
import { PartnerWatch, type Partner } from '../platform/partner-watch.js';
import type { Services } from '../platform/services.js';

/** The share of a worker's slots that partners may use. The rest stays free for work that needs no partner. */
const PARTNER_SLOTS = 0.8;
/** The share of those slots for partners that already have a turn. The rest is for partners that have none yet. */
const FURTHER_TURNS = 0.6;
const DESCRIPTORS_PER_TURN = 8;
/** A woken workflow may go to another worker, so its turn is reserved only for this long. */
const RESERVE_TURN_MS = 2_000;
const FORGET_CALLED_MS = 30_000;
/** A workflow asks again by itself, in case its worker has died. The longer it has waited, the less often it asks. */
const ASK_AGAIN_MS = { least: 30_000, most: 5 * 60_000 };
const HAND_OVER_MS = 10_000;
const REPORTS_PER_LIMIT = 9;

interface Waiter {
  sinceMs: number;
  calledMs?: number;
}

/** The maps are by workflow id. */
interface Queue {
  partner: Partner;
  running: string[];
  /** In the order of arrival. */
  waiting: Map<string, Waiter>;
  /** When each workflow last asked. While the partner is silent, entries stay, because their workflows will retry. */
  askedMs: Map<string, number>;
  leftQueueMs: Map<string, number>;
}

/**
 * Keeps one partner from using up a worker's slots. If all of the partner's turns are taken, the activity returns at
 * once, and its workflow sleeps until it is woken. A waiting workflow holds no slot, socket or heartbeat, and can be
 * cancelled without a worker.
 */
export class PartnerTurns {
  private readonly queues = new Map<string, Queue>();
  private readonly most: number;
  private readonly limitMs: number;
  private readonly timers: NodeJS.Timeout[];
  private running = 0;

  constructor(
    private readonly services: Services,
    slots: number,
  ) {
    this.most = Math.max(4, Math.min(slots * PARTNER_SLOTS, spareDescriptors() / DESCRIPTORS_PER_TURN));
    this.limitMs = progressLimitMsOf(services.settings);
    const publish = queueReporter(services.store.with({ attempts: 1 }));
    let publishing: Promise<unknown> | undefined;
    // The status reports a bucket that refuses writes, so a failed report is ignored here.
    const report = () =>
      (publishing ??= publish(this.describe())
        .catch(() => {})
        .finally(() => (publishing = undefined)));
    this.timers = [
      setInterval(() => this.callWaiters(), RESERVE_TURN_MS / 2).unref(),
      setInterval(() => void report(), this.limitMs / REPORTS_PER_LIMIT).unref(),
    ];
  }

  /** Runs `work` for the current activity if its partner has a turn free, or if it has no partner. */
  async run<T>(partner: Partner | undefined, work: () => Promise<T>): Promise<T | NoTurn> {
    if (!partner) return work();
    const id = Context.current().info.workflowExecution!.workflowId;
    const queue = this.queueOf(partner);
    const waiter = queue.waiting.get(id);
    queue.askedMs.set(id, Date.now());
    // A workflow that was not woken must leave the reserved turns to those that were.
    const [reservedHere, reservedInAll] = waiter?.calledMs ? [0, 0] : [reservedTurns(queue), this.reservedTurns()];
    if (!this.hasRoom(partner, queue.running.length + reservedHere, this.running + reservedInAll)) {
      const sinceMs = waiter?.sinceMs ?? Date.now();
      queue.waiting.set(id, { sinceMs });
      const waitMs = Math.min(ASK_AGAIN_MS.most, Math.max(ASK_AGAIN_MS.least, Date.now() - sinceMs));
      return { waitMs: Math.round(waitMs * (1 + Math.random())) };
    }
    if (queue.waiting.delete(id)) queue.leftQueueMs.set(id, Date.now());
    queue.running.push(id);
    this.running++;
    try {
      return await work();
    } finally {
      queue.running.splice(queue.running.indexOf(id), 1);
      this.running--;
      this.callWaiters();
    }
  }

  /** Wakes the waiting workflows, so that they ask another worker. Call it at shutdown. Never rejects. */
  async stop(): Promise<void> {
    this.timers.forEach(clearInterval);
    const waiters = [...this.queues.values()].flatMap((queue) =>
      [...queue.waiting.keys()].map((id) => ({ queue, id })),
    );
    this.queues.clear();
    await this.services.temporal.connection.withDeadline(Date.now() + HAND_OVER_MS, () =>
      pLimit(8).map(waiters, ({ queue, id }) => this.call(queue, id)),
    );
  }

  private queueOf(partner: Partner): Queue {
    const key = partner.address.toLowerCase();
    const queue = this.queues.get(key) ?? {
      partner,
      running: [],
      waiting: new Map(),
      askedMs: new Map(),
      leftQueueMs: new Map(),
    };
    this.queues.set(key, Object.assign(queue, { partner }));
    return queue;
  }

  private hasRoom({ turns }: Partner, takenHere: number, takenInAll: number): boolean {
    return takenHere === 0 ? takenInAll < this.most : takenHere < turns && takenInAll < this.most * FURTHER_TURNS;
  }

  private reservedTurns(): number {
    return [...this.queues.values()].reduce((sum, queue) => sum + reservedTurns(queue), 0);
  }

  /** The partner with the fewest turns comes first. */
  private callWaiters(): void {
    let takenInAll = this.running + this.reservedTurns();
    const queues = [...this.queues.values()].filter(({ waiting }) => waiting.size > 0);
    for (const queue of queues.sort((one, other) => one.running.length - other.running.length)) {
      let takenHere = queue.running.length + reservedTurns(queue);
      for (const [id, waiter] of queue.waiting) {
        if (waiter.calledMs) {
          if (Date.now() - waiter.calledMs > FORGET_CALLED_MS) queue.waiting.delete(id);
          continue;
        }
        if (!this.hasRoom(queue.partner, takenHere, takenInAll)) break;
        takenHere++;
        takenInAll++;
        waiter.calledMs = Date.now();
        void this.call(queue, id);
      }
    }
  }

  /** A lost signal only delays the workflow until it asks again. */
  private async call({ waiting }: Queue, id: string): Promise<void> {
    try {
      await this.services.temporal.workflow.getHandle(id).signal(WAKE_SIGNAL);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) return;
      waiting.delete(id);
      this.callWaiters();
    }
  }

  /** Describes the queues for the status, and drops entries that are no longer needed. */
  private describe(): PartnerQueue[] {
    const described: PartnerQueue[] = [];
    for (const [key, { partner, running, waiting, askedMs, leftQueueMs }] of this.queues) {
      const found = PartnerWatch.of(partner.address).silence();
      for (const [id, leftMs] of leftQueueMs) if (Date.now() - leftMs > this.limitMs / 2) leftQueueMs.delete(id);
      if (!found) for (const id of askedMs.keys()) if (!waiting.has(id) && !running.includes(id)) askedMs.delete(id);
      const isSilent = found && Date.now() - found.sinceMs >= this.limitMs && !(found.mayBeSlow && waiting.size === 0);
      const silence = isSilent
        ? { sinceMs: found.sinceMs, cause: { ...found.cause, message: redact(found.cause.message) } }
        : undefined;
      const queued = [...waiting.keys(), ...leftQueueMs.keys()];
      if (silence || queued.length > 0) described.push({ askedMs: Object.fromEntries(askedMs), queued, silence });
      else if (askedMs.size === 0) this.queues.delete(key);
    }
    return described;
  }
}

function reservedTurns({ waiting }: Queue): number {
  const sinceMs = Date.now() - RESERVE_TURN_MS;
  let kept = 0;
  for (const { calledMs = 0 } of waiting.values()) if (calledMs > sinceMs) kept++;
  return kept;
}
