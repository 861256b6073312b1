import { join } from 'node:path';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import type { Holdings } from '../../adapters/load/target.js';
import type { Plan } from '../../domain/feed/state.js';
import { jsonKey } from '../../domain/layout.js';
import { parseChange } from '../../formats/diff/change.js';
import { fileLines } from '../../formats/line-cursor.js';
import { itemOn } from '../../formats/records/json-array.js';
import type { FeedWork } from './feed-work.js';

/** The activity's heartbeats come from this same thread. */
const YIELD_AFTER_LINES = 10_000;

async function* linesIn(path: string): AsyncGenerator<string> {
  let count = 0;
  for (const line of fileLines(path)) yield ++count % YIELD_AFTER_LINES === 0 ? await yieldToLoop(line) : line;
}

/** `plan` is as it stands now, and `changes` is the file of its changes. */
export async function fetchHoldings(work: FeedWork, plan: Plan, changes: string): Promise<Holdings> {
  const { sent, refusalKeys, next } = plan;
  async function* linesUnder(keys: (string | undefined)[]) {
    for (const key of keys) if (key) yield* linesIn(await work.fetch(key, join(work.folder, 'holdings')));
  }
  const refused = new Set<number>();
  for await (const line of linesUnder(refusalKeys)) refused.add((JSON.parse(line) as [number, string])[0]);

  async function* records() {
    for await (const line of linesUnder([next.recordsKey ?? jsonKey(work.feed, next.at), next.keptKey])) {
      const json = itemOn(line);
      if (json) yield json;
    }
  }
  async function* unapplied() {
    let number = 0;
    for await (const line of linesIn(changes)) {
      if (number >= sent || refused.has(number)) yield parseChange(line);
      number++;
    }
  }
  return { records: records(), unapplied: unapplied() };
}
