import { deepEqual, equal, ok } from 'node:assert/strict';
import type { ServerResponse } from 'node:http';
import { eventFilter, type QuaysideEvent } from '../../domain/events.js';
import { PAGE_EVENTS, PAGES } from '../../jobs/events/event-log.js';
import { STRIKE_WITHIN_MS, type FaultMenu } from '../support/chaos.js';
import type { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';
import type { WebhookReceiver } from '../support/webhook-receiver.js';

/** The log must have one event of this type for each of `files`, and no other. `subject` is a pattern. */
export interface Logged {
  type: QuaysideEvent['type'];
  subject: string;
  files: string[];
}

const WITHIN_MS = 200_000;

/** The event log, and a receiver that must get all of it although it fails now and then. */
export class EventTraffic {
  constructor(private readonly receiver: WebhookReceiver) {}

  get faults(): FaultMenu {
    const strike = (answer: (response: ServerResponse) => void) => async () => {
      this.receiver.nextAnswer = answer;
      await until('a post has been struck', () => !this.receiver.nextAnswer, STRIKE_WITHIN_MS);
    };
    return {
      'refuse a post': strike((response) => response.writeHead(503).end()),
      'cut a post': strike((response) => response.destroy()),
      'ignore a post': strike(() => {}),
    };
  }

  /** Throws unless the log tells each thing once, with causes first, and the receiver has taken it all in that order. */
  async verify(stack: Stack, expected: Logged[]) {
    const filesIn = (events: QuaysideEvent[], { type, subject }: Logged) =>
      events.filter(eventFilter([type], [subject])).map(({ file = '' }) => file);
    const hasAll = (events: QuaysideEvent[]) =>
      expected.every((one) => filesIn(events, one).length >= one.files.length);
    // If it never has all, the comparisons below say what is missing.
    await until('the receiver has heard of every file', () => hasAll(this.receiver.events), WITHIN_MS).catch(() => {});

    const pages = await stack.keys(PAGES);
    const lines = (await stack.output(['events', '--since', '1y', '--json'])).trimEnd().split('\n');
    const log = lines.map((line) => JSON.parse(line) as QuaysideEvent);
    for (const one of expected)
      deepEqual({ ...one, files: filesIn(log, one).sort() }, { ...one, files: one.files.toSorted() });
    checkOrder(log);
    ok(pages.length <= log.length / PAGE_EVENTS, `${log.length} events take ${pages.length} pages.`);

    await until('the receiver has the last event', () => this.receiver.events.length >= log.length, WITHIN_MS);
    const { events, taken, forged } = this.receiver;
    deepEqual(events.slice(0, log.length), log);
    equal(forged, 0);
    return { events: log.length, repeatedPosts: taken.length - events.length };
  }
}

function checkOrder(log: QuaysideEvent[]): void {
  const received = new Set<string>();
  for (const [place, event] of log.entries()) {
    const { id, type, subject, feed = subject, version, file } = event;
    ok(id > (log[place - 1]?.id ?? ''), `${id} is out of order.`);
    if (type === 'file.received') received.add(`${feed} ${version}`);
    else if (version && file)
      ok(received.has(`${feed} ${version}`), `It comes before its file: ${JSON.stringify(event)}`);
  }
}
