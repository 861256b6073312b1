import { proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { FeedActivities } from '../activities/feed.js';
import { timestampOf } from '../domain/layout.js';
import { counted } from '../domain/text.js';
import { shortName, type StepFailure } from '../domain/workflow-steps.js';
import type { FeedStep } from '../jobs/feed/next-step.js';
import type { FinishedLoad } from '../jobs/feed/step-report.js';
import { HEAVY, PATIENT, QUICK } from './activity-options.js';
import { announce, conclude, drain, reportOf } from './drain.js';
import { WAITING_FOR_TURN } from './in-turn.js';

const { nextFeedStep } = proxyLocalActivities<FeedActivities>({ ...QUICK, summary: 'See what is pending' });

const MOST_LOADS_SHOWN = 100;

/** Transforms and loads a feed's pending versions, one at a time and oldest first. It fails if the last of them did. */
export async function feed(name: string): Promise<{ feed: string; loads: FinishedLoad[] }> {
  const loads: FinishedLoad[] = [];
  let failure: StepFailure | undefined;
  let known: FeedStep | undefined;
  await drain(
    () => [name],
    async () => {
      const step = known ?? (await nextFeedStep(name));
      known = undefined;
      if (step.action === 'none') {
        failure = step.blocked ?? failure;
        return 'idle';
      }
      if (step.action === 'wait') return { waitMs: step.waitMs, summary: labelOfWait(step) };
      const report = await reportOf(step.action === 'load' ? load(name, step) : transform(name, step));
      if (report && 'waitMs' in report) return { ...report, summary: WAITING_FOR_TURN };
      loads.push(...(report?.finished ?? []));
      failure = report?.failure;
      // A wake-up may have come since the activity looked. It cannot take work away, but it must end a wait or a rest.
      const next = report?.next;
      if (next?.action === 'transform' || next?.action === 'load') known = next;
      return next?.action === 'none' && !next.blocked ? 'idle' : 'again';
    },
  );
  return conclude({ feed: name, loads: loads.slice(-MOST_LOADS_SHOWN) }, summaryOf(name, loads), failure);
}

function transform(name: string, { at, file, attempt = 1 }: FeedStep & { action: 'transform' }) {
  const label = announce(`Read and compare ${file ? shortName(file) : 'the version'} of ${at}, attempt ${attempt}`);
  return proxyActivities<FeedActivities>({ ...HEAVY, ...label }).transformVersion(name, at);
}

function load(name: string, { changes, file, attempt = 1 }: FeedStep & { action: 'load' }) {
  const what = changes === undefined ? 'what the target lacks' : counted(changes, 'change');
  const label = announce(`Send ${what}${file ? ` of ${shortName(file)}` : ''}, attempt ${attempt}`);
  return proxyActivities<FeedActivities>({ ...PATIENT, ...label }).loadChanges(name);
}

function labelOfWait({ waitMs, feed: needed, after }: FeedStep & { action: 'wait' }): string {
  if (needed) return `Wait for the feed ${needed}`;
  if (!after) return 'Look for further versions';
  const cause = `after attempt ${after.attempt} failed: ${after.type}`;
  return after.isStopped
    ? `Stopped until ${timestampOf(Date.now() + waitMs)} or a retry, ${cause}`
    : `Wait ${Math.ceil(waitMs / 1000)} s ${cause}`;
}

function summaryOf(name: string, loads: FinishedLoad[]): string {
  const last = loads.at(-1);
  if (!last) return `${name}: no version was finished.`;
  const counts = `${last.created} created, ${last.updated} updated, ${last.deleted} deleted`;
  return `${name}: finished ${counted(loads.length, 'load')}. The last was ${last.file ?? last.at}, with ${counts}.`;
}
