import { proxyActivities, setCurrentDetails } from '@temporalio/workflow';
import type { FirehoseActivities } from '../../activities/firehose/index.js';
import { HEAVY, PATIENT } from '../activity-options.js';
import { drain } from '../drain.js';

const { sealDueWindows } = proxyActivities<FirehoseActivities>({
  ...PATIENT,
  summary: 'Seal the windows that are due',
});
const { sealLargeWindows } = proxyActivities<FirehoseActivities>({
  ...HEAVY,
  summary: 'Seal or compact a large window',
});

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
