import pLimit from 'p-limit';
import { counted } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import { positionOf, type Position } from '../events/readers.js';
import { readerNameOf, receiverNames } from '../events/receivers.js';
import { systemProblem } from './problems.js';
import type { Problem } from './schema.js';

/** The name of the alerts among the readers of the event log. */
export const ALERTS = 'alerts';

/** A failure that is older is from before the webhook was taken out of the settings. */
const ALERT_FAILURE_COUNTS_MS = 3_600_000;
/** The first attempts are a second or two apart, and a receiver that restarts is no problem. */
const QUIET_ATTEMPTS = 2;

const explain = ({ message, waiting, hasMore }: NonNullable<Position['failure']>, unit: string): string =>
  `${message}; ${hasMore ? 'at least ' : ''}${counted(waiting, unit)} waiting.`;

/** One for the alerts, and for each receiver of `notify`, that does not take its posts. */
export async function readerProblems({ store, vault }: StoreServices): Promise<Problem[]> {
  const failureAt = async (reader: string) => (await positionOf(store, reader).refresh()).position.failure;
  const [ofAlerts, names] = await Promise.all([failureAt(ALERTS), receiverNames(vault)]);
  const ofReceivers = await pLimit(16).map(names, async (name) => {
    const failure = await failureAt(readerNameOf(name));
    if (!failure || failure.attempts <= QUIET_ATTEMPTS) return [];
    const message = `${name}: ${explain(failure, 'event')} Check the receiver, and its url and secret under notify.`;
    return systemProblem('notify_failing', message).map((problem) => ({ ...problem, subject: name, label: name }));
  });
  const isAlertFailing = ofAlerts && Date.now() - ofAlerts.atMs < ALERT_FAILURE_COUNTS_MS;
  return [
    ...(isAlertFailing
      ? systemProblem('alerts_failing', `${explain(ofAlerts, 'alert')} Check QUAYSIDE_ALERT_URL.`)
      : []),
    ...ofReceivers.flat(),
  ];
}
