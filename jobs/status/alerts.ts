import type { QuaysideEvent } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { hideSecret } from '../../domain/redaction.js';
import { printable } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import type { Environment } from '../../platform/settings.js';
import { earlier, eventLogOf, idAt } from '../events/event-log.js';
import { positionOf, serveReader, withWebhook, type Reader } from '../events/readers.js';
import { isWebhookUrl } from '../events/receivers.js';
import { publishEvents } from '../events/record-events.js';
import { collectEvents } from './collect-events.js';
import { eventsOfObservation, incidentJournal, isAbout, observe, type Incident, type Notice } from './incidents.js';
import { TITLES } from './problems.js';
import { readStatus } from './read-status.js';
import { ALERTS } from './reader-problems.js';
import type { Problem } from './schema.js';
import { storeProblems } from './storage-problems.js';

/** Slack cuts a message at 40,000 characters, and other chats sooner. */
const MOST_CHARACTERS = 12_000;

/**
 * Puts the problems that began or ended into the event log. With a `url`, it then sends them from there, so an alert
 * survives a webhook that is down. Resolves to how many were sent.
 */
export async function raiseAlerts(services: StoreServices, url: URL | undefined): Promise<number> {
  const { store, log } = services;
  const [journal, events] = [incidentJournal(store), eventLogOf(store)];
  const [{ turn }] = await Promise.all([journal.refresh(), events.refresh()]);
  if (url) {
    const after = events.state.lastId || idAt(0);
    await journal.append(({ alertsAfter }) => (alertsAfter ? undefined : { type: 'alerting', after }));
  }
  const status = await readStatus(services, undefined, true);
  await collectEvents(services, status);
  await journal.append((state) => (state.turn === turn ? observe(state, status) : undefined), eventsOfObservation);
  await publishEvents(services, journal);
  await journal.checkpoint();
  if (!url) return 0;
  const sent = await serveReader(store, alertReader(url, await journal.refresh()));
  const { failure } = positionOf(store, ALERTS).state.position;
  if (failure) log.warn(`Alerts wait for the next sweep: ${failure.message}`);
  return sent;
}

/** Of the problems from before alerts were turned on, it tells those that still last. */
function alertReader(url: URL, incidents: ReturnType<typeof incidentJournal>['state']): Reader {
  const { open, ended = [], alertsAfter = '' } = incidents;
  function noticeOf(event: QuaysideEvent): Notice {
    const { type, subject, about, name: label, number = 0, since = '' } = event;
    const kind = event.kind as Problem['kind'];
    const known = open.find(isAbout(event)) ?? ended.findLast(isAbout(event));
    const problem = known?.problem ?? {
      kind,
      about,
      subject,
      label,
      title: TITLES[kind],
      message: 'It has ended since.',
    };
    return { number, since, state: type === 'problem.began' ? 'firing' : 'resolved', problem: problem as Problem };
  }
  return {
    name: ALERTS,
    url,
    startsAfter: open.reduce((id, { since }) => earlier(id, idAt(Date.parse(since))), alertsAfter),
    wants: (event) => event.type.startsWith('problem.') && (event.id > alertsAfter || open.some(isAbout(event))),
    postFor(events) {
      const message = slackMessage(events.map(noticeOf));
      return { body: JSON.stringify(message), count: message.alerts.length };
    },
  };
}

/** Whoever knows the URL can post to the channel, so no message shows more of it than its host. */
export function alertUrlOf({ QUAYSIDE_ALERT_URL: text }: Environment): URL | undefined {
  if (!text) return undefined;
  hideSecret(text);
  if (isWebhookUrl(text)) return new URL(text);
  throw new QuaysideError(
    'BadConfiguration',
    'QUAYSIDE_ALERT_URL must be an http or https URL, with no user name or password before the host.',
  );
}

/**
 * Gives a function that posts when the bucket has stopped taking writes, and when it takes them again. The event log
 * is in that bucket, so each worker remembers for itself what it has told, and these notices have no number.
 */
export function storeAlarm({ settings, store, log }: StoreServices): () => Promise<void> {
  const url = alertUrlOf(settings.env);
  const outbox: Notice[] = [];
  let open: Incident | undefined;
  return async () => {
    const [problem] = await storeProblems(store);
    if (problem && !open) {
      open = { problem, since: timestampOf(Date.now()) };
      log.error(`${problem.title}. ${problem.message}`);
      if (url) outbox.push({ ...open, number: 0, state: 'firing' });
    } else if (open && !problem) {
      log.info('The bucket takes writes again');
      if (url) outbox.push({ ...open, number: 0, state: 'resolved' });
      open = undefined;
    }
    if (!url || outbox.length === 0) return;
    const message = slackMessage(outbox);
    const failure = await withWebhook(url, undefined, (post) => post({ body: JSON.stringify(message) }));
    if (failure) log.warn(`Alerts wait for the next sweep: ${failure}`);
    else outbox.splice(0, message.alerts.length);
  };
}

/**
 * A code span is plain text in every chat that takes Slack's format. Slack reads `<…>` even there, and the zero-width
 * space keeps the chats that know `@everyone` from finding it.
 */
const literal = (text: string): string =>
  `\`${printable(text)
    .replaceAll('`', "'")
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replaceAll('@', '@\u200b')}\``;

function lineFor({ state, since, problem: { title, about, label, message } }: Notice): string {
  const subject = `${about} ${literal(label)}`;
  return state === 'firing'
    ? `🔴 ${title}: ${subject}\n${literal(message)}`
    : `✅ Recovered: ${subject} (${title.toLowerCase()}, since ${since})`;
}

/** One message for as many of the first notices as fit, since chats allow about one a second. */
export function slackMessage(notices: Notice[]) {
  const lines: string[] = [];
  let characters = 0;
  for (const notice of notices) {
    const line = lineFor(notice);
    if ((characters += line.length) > MOST_CHARACTERS && lines.length > 0) break;
    lines.push(line);
  }
  const alerts = notices
    .slice(0, lines.length)
    .map(({ number, state, since, problem: { kind, subject } }) => ({ number, state, kind, subject, since }));
  return { text: lines.join('\n'), unfurl_links: false, unfurl_media: false, alerts };
}
