import { proxyActivities, setCurrentDetails } from '@temporalio/workflow';
import type { FirehoseActivities } from '../activities/firehose.js';
import { HEAVY, PATIENT } from './activity-options.js';
import { drain } from './drain.js';

const { sealDueWindows } = proxyActivities<FirehoseActivities>({
  ...PATIENT,
  summary: 'Seal the windows that are due',
});
const { sealLargeWindows } = proxyActivities<FirehoseActivities>({
  ...HEAVY,
  summary: 'Seal or compact a large window',
});

const { sendOutbox } = proxyActivities<FirehoseActivities>({ ...PATIENT, summary: 'Send the outbox over one login' });

/** Sleeps until a firehose's window ends or is flushed, and makes its messages into files. */
export async function aggregate(id: string): Promise<void> {
  await drain(id, async () => {
    setCurrentDetails('Sealing what is due');
    let step = await sealDueWindows(id);
    if (step === 'heavy') step = await sealLargeWindows(id);
    if (typeof step === 'object')
      setCurrentDetails(`Gathering until ${new Date(Date.now() + step.waitMs).toISOString()}`);
    return step === 'heavy' ? 'again' : step;
  });
}

/** Sends a firehose's outbox. It waits out a partner that is down, and ends if the partner refuses the login. */
export async function deliver(id: string): Promise<void> {
  await drain(id, async () => {
    setCurrentDetails('Sending');
    const { next, trouble: retryState } = await sendOutbox(id);
    if (retryState) {
      const plan = retryState.nextTryMs ? `Trying again at ${new Date(retryState.nextTryMs).toISOString()}` : 'Parked';
      setCurrentDetails(`${plan}, after ${retryState.failure.type} on attempt ${retryState.attempts}`);
    }
    return next;
  });
}
