import { failureOf, QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { hideSecret, redact } from '../../domain/redaction.js';
import { printable } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import type { Environment } from '../../platform/settings.js';
import { alertJournal, type AlertJournal, observe, type Incident, type Notice } from './incidents.js';
import { readStatus } from './read-status.js';
import { storeProblems } from './storage-problems.js';

const POST_LIMIT_MS = 10_000;

const CLAIM_MS = 3 * POST_LIMIT_MS;

/** Slack cuts a message at 40,000 characters, and other chats sooner. */
const MOST_CHARACTERS = 12_000;

/**
 * Records in the bucket which problems began or ended, and then sends the notices from there. So a notice survives a
 * webhook that is down. It is sent twice only if a worker dies between posting and recording it. Resolves to how many
 * were sent.
 */
export async function raiseAlerts(services: StoreServices, url: URL): Promise<number> {
  const journal = alertJournal(services.store);
  const { turn } = await journal.refresh();
  const status = await readStatus(services, undefined, true);
  await journal.append((state) => (state.turn === turn ? observe(state, status) : undefined));
  const sent = await sendOutbox(services, journal, url);
  await journal.checkpoint();
  return sent;
}

async function sendOutbox({ log }: StoreServices, journal: AlertJournal, url: URL): Promise<number> {
  const claim = () =>
    journal.append(({ outbox, claimedUntilMs }) =>
      outbox.length > 0 && claimedUntilMs < Date.now()
        ? { type: 'claimed', untilMs: Date.now() + CLAIM_MS }
        : undefined,
    );
  let sent = 0;
  while (await claim()) {
    const message = slackMessage(journal.state.outbox);
    const failure = await postAlert(url, message);
    if (failure) {
      log.warn(`Alerts wait for the next sweep: ${failure}`);
      await journal.append(() => ({ type: 'failed', message: failure, atMs: Date.now() }));
      break;
    }
    await journal.append(() => ({ type: 'sent', through: message.alerts.at(-1)!.number }));
    sent += message.alerts.length;
  }
  return sent;
}

/** Whoever knows the URL can post to the channel, so no message shows more of it than its host. */
export function alertUrlOf({ QUAYSIDE_ALERT_URL: text }: Environment): URL | undefined {
  if (!text) return undefined;
  hideSecret(text);
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new QuaysideError(
    'BadConfiguration',
    'QUAYSIDE_ALERT_URL must be an http or https URL, with no user name or password before the host.',
  );
}

/** Resolves to what went wrong, if anything did. */
async function postAlert(url: URL, message: object): Promise<string | undefined> {
  const { httpAgent } = await import('../../platform/http/agent.js');
  const { classifyStatus, httpRequest } = await import('../../platform/http/client.js');
  const agent = httpAgent({ replyMs: POST_LIMIT_MS });
  const deadline = setTimeout(
    () => void agent.destroy(new Error(`no answer in ${POST_LIMIT_MS / 1000} s`)),
    POST_LIMIT_MS,
  );
  try {
    const headers = { 'content-type': 'application/json' };
    const { status } = await httpRequest(agent, { url, method: 'POST', headers, body: JSON.stringify(message) });
    return classifyStatus(status) === 'ok' ? undefined : `${url.host} answered HTTP ${status}`;
  } catch (error) {
    return `${url.host}: ${redact(failureOf(error).message)}`;
  } finally {
    clearTimeout(deadline);
    await agent.destroy();
  }
}

/**
 * Gives a function that posts when the bucket has stopped taking writes, and when it takes them again. The alerts' journal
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
    const failure = await postAlert(url, message);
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
