import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { parseChange } from '../../formats/diff/change.js';
import { fileLines } from '../../formats/line-cursor.js';
import type { Delivery, Target } from './target.js';

const BATCH_CHARACTERS = 4_000_000;
/** The batch before is being sent meanwhile, by this same thread. */
const YIELD_AFTER_CHARACTERS = 200_000;

/** From the same place and of the same size, the same batches: a target may know a repeat by where it starts. */
export async function* readBatches(path: string, from: number, target: Target): AsyncGenerator<Delivery[], void> {
  let batch: Delivery[] = [];
  let [number, characters, sinceYield] = [-1, 0, 0];
  for (const text of fileLines(path)) {
    if ((sinceYield += text.length) > YIELD_AFTER_CHARACTERS) sinceYield = await yieldToLoop(0);
    if (++number < from) continue;
    const { key, before, after } = parseChange(text);
    const isFull = batch.length >= target.batchSize || characters + text.length > BATCH_CHARACTERS;
    if (batch[0] && (isFull || !batch[0].after !== !after)) {
      yield batch;
      [batch, characters] = [[], 0];
    }
    batch.push({ number, key, before, after, answer: undefined });
    characters += text.length;
  }
  if (batch.length > 0) yield batch;
}
