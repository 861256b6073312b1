import { feedStatus } from '../../jobs/feed/status.js';
import type { Status } from '../../jobs/status/schema.js';
import { isBusy } from '../../platform/temporal/wake.js';
import type { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';
import type { Shop } from './shop.js';

export interface Rig {
  stack: Stack;
  shop: Shop;
  random: () => number;
  /** A port that was opened and closed. */
  closedPort: number;
  status(): Promise<Status>;
  /** Resolves once another worker serves. */
  killWorker(): Promise<void>;
  /** Counts a step, or what was seen after one. */
  tally: (what: string) => void;
}

/** Steps in a random order, with a check after each. */
export abstract class Walk {
  readonly log: string[] = [];
  /** They include `good file`, `kill` and `mend`. */
  protected abstract readonly steps: Record<string, () => Promise<unknown>>;

  constructor(protected readonly rig: Rig) {}

  /** Every step comes once in a round, and the mending ones oftener, so that faults strike a healthy feed too. */
  async go(rounds: number, killShare: number): Promise<void> {
    const { random, tally } = this.rig;
    await this.mend();
    for (let round = 0; round < rounds; round++) {
      const names = [...Object.keys(this.steps), 'good file', 'good file', 'mend', 'mend', 'mend', 'mend'];
      for (const { name } of names.map((name) => ({ name, place: random() })).sort((a, b) => a.place - b.place)) {
        if (name === 'kill' && random() >= killShare) continue;
        this.log.push(name);
        await this.steps[name]!();
        tally(name);
        await this.check();
      }
    }
    await this.mend();
  }

  /** Throws if the status is green and a table is wrong. */
  protected abstract check(): Promise<unknown>;
  /** Throws if the status does not come back to green. */
  protected abstract mend(): Promise<void>;

  /** Waits until the feeds have done all that they will do without a further step. */
  protected async settle(feeds: string[]): Promise<void> {
    const { temporal, store } = this.rig.stack.services;
    const isAny = async (test: (feed: string) => Promise<boolean>) =>
      (await Promise.all(feeds.map(test))).includes(true);
    const isIdle = async () => !(await isAny((feed) => isBusy(temporal, 'feed', feed)));
    const isRetrying = () => isAny(async (feed) => (await feedStatus(store, feed)).failing?.isStopped === false);
    await until(`${feeds.join()} settled`, async () => (await isIdle()) && !(await isRetrying()) && isIdle(), 180_000);
  }

  protected pick<const Choice>(choices: readonly Choice[]): Choice {
    return choices[Math.floor(this.rig.random() * choices.length)]!;
  }
}
