import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { kindOf } from '../../formats/diff/change.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import type { Delivery, LoadContext, TargetWriter } from '../contracts/target.js';
import { isolateRefusals } from '../isolate-refusals.js';

/** A batch's idempotency key is its position in the load, so the firehose ignores a batch that is sent again. */
export function firehoseWriter(id: string, context: LoadContext): TargetWriter {
  const mayClash = context.names.includes('_change');
  async function attempt(deliveries: Delivery[]): Promise<string | undefined> {
    if (mayClash && deliveries.some(({ before, after }) => parseRecord(after || before).has('_change')))
      return 'Its field "_change" would be overwritten by the kind of change. Rename the field under `columns`';
    const key = `${context.feed} ${context.id} ${deliveries[0]?.number}+${deliveries.length}`;
    try {
      await context.sendMessages(id, Buffer.from(deliveries.map(messageOf).join('\n')), key);
      return undefined;
    } catch (error) {
      const { message } = failureOf(error);
      if (isFailure(error, 'BadData')) return `The firehose refused it: ${message}`;
      throw isFailure(error, 'NotFound') ? new QuaysideError('LoadRefused', `${message} Check load.firehose.`) : error;
    }
  }
  return {
    batchSize: 20_000,
    async send(batch, earlier) {
      await earlier;
      const answers = await isolateRefusals(batch, attempt);
      batch.forEach((delivery, index) => (delivery.answer = answers[index]));
    },
    close: async () => {},
  };
}

function messageOf(delivery: Delivery): string {
  const members = (delivery.after || delivery.before).slice(1, -1);
  return `{${members}${members && ','}"_change":"${kindOf(delivery)}"}`;
}
