import { observe } from '../../domain/status/incidents.js';
import { slackMessage } from '../../domain/status/slack-message.js';
import type { StoreServices } from '../services.js';
import { readStatus } from '../status/read-status.js';
import { alertJournal, type AlertJournal } from './alert-journal.js';
import { POST_LIMIT_MS, postAlert } from './webhook.js';

const CLAIM_MS = 3 * POST_LIMIT_MS;

/**
 * Notes what began or ended in the bucket first, and sends it from there: so a notice outlasts a webhook that is down,
 * and only a worker that dies between a post and its record makes one come twice. Resolves to how many were sent.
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
