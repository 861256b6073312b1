import { proxyActivities, setCurrentDetails } from '@temporalio/workflow';
import type { FirehoseActivities } from '../../activities/firehose/index.js';
import { PATIENT } from '../activity-options.js';
import { drain } from '../drain.js';

const { sendOutbox } = proxyActivities<FirehoseActivities>({ ...PATIENT, summary: 'Send the outbox over one login' });

/** Sends a firehose's outbox. It waits out a partner that is down, and ends if the partner refuses the login. */
export async function deliver(id: string): Promise<void> {
  await drain(id, async () => {
    setCurrentDetails('Sending');
    const { next, trouble } = await sendOutbox(id);
    if (trouble) {
      const plan = trouble.nextTryMs ? `Trying again at ${new Date(trouble.nextTryMs).toISOString()}` : 'Parked';
      setCurrentDetails(`${plan}, after ${trouble.failure.type} on attempt ${trouble.attempts}`);
    }
    return next;
  });
}
