import { timestampOf } from '../../domain/layout.js';
import type { Incident, Notice } from '../../domain/status/incidents.js';
import { slackMessage } from '../../domain/status/slack-message.js';
import type { StoreServices } from '../services.js';
import { storeProblems } from '../status/store-problems.js';
import { alertUrlOf, postAlert } from './webhook.js';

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
