import { once } from 'node:events';
import type { QuaysideEvent } from '../domain/events.js';
import { printable } from '../domain/text.js';
import { interruption } from './interruption.js';
import { eventsFrom, type EventChoice } from './library/events.js';
import { Quayside } from './library/quayside.js';
import type { JsonOption } from './output.js';

/** Reads through the API in QUAYSIDE_URL, or else from the bucket. */
export async function events({ json, ...options }: EventChoice & JsonOption): Promise<void> {
  const choice = { ...options, signal: interruption() };
  async function print(found: AsyncIterable<QuaysideEvent>): Promise<void> {
    for await (const event of found) {
      const line = json ? JSON.stringify(event) : printable(lineOf(event));
      if (!process.stdout.write(`${line}\n`)) await once(process.stdout, 'drain');
    }
  }
  if (process.env.QUAYSIDE_URL) return print(new Quayside().events(choice));
  const [{ withStore }, { parseDocument }, { eventQuerySchema, findEvents }] = await Promise.all([
    import('./with-services.js'),
    import('../platform/schemas/parse-document.js'),
    import('../jobs/events/read-events.js'),
  ]);
  return withStore(({ store }) =>
    print(eventsFrom((query) => findEvents(store, parseDocument(eventQuerySchema, query)), choice)),
  );
}

function lineOf({ time, type, subject, by, counts = {}, ...event }: QuaysideEvent): string {
  const { change, version, replay_of, file, kind, reason, name, role, options = [] } = event;
  const amounts = Object.entries(counts).flatMap(([unit, count]) => (count ? `${unit}: ${count}` : []));
  const original = replay_of && `from ${replay_of}`;
  const details = [
    change,
    version,
    original,
    file,
    kind,
    reason,
    name !== subject && name,
    role,
    ...options,
    ...amounts,
  ];
  return [time, type.padEnd(14), subject, `by ${by}`, details.filter(Boolean).join(', ')].join('  ').trimEnd();
}
