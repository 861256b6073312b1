import type { RunReport } from '../../api/replies.js';
import type { SourceStatus } from '../../jobs/status/schema.js';
import { post } from '../api.js';
import { Action } from '../components/action.js';

const pathOf = (source: string, action: string): string => `sources/${encodeURIComponent(source)}/${action}`;

export function RunOrCancel({
  source: { name, kind, running },
  label = 'Run',
}: {
  source: SourceStatus;
  label?: string;
}) {
  async function cancel(): Promise<string> {
    const { cancelled, ended } = await post<{ cancelled: boolean; ended?: string }>(pathOf(name, 'cancel'));
    if (cancelled) return `${name}: cancelled`;
    return `${name}: ${ended ? `the pull had already ${ended}` : 'no pull was running'}`;
  }
  const run = async () =>
    `${name}: ${(await post<RunReport>(pathOf(name, 'run'))).started ? 'started' : 'running already'}`;
  if (kind === 'ingest' && !running) return null;
  return <Action needs="operate" label={running ? 'Cancel' : label} act={running ? cancel : run} />;
}

export function PauseOrResume({ source: { name, schedule } }: { source: SourceStatus }) {
  const isPaused = schedule?.state === 'paused';
  if (!isPaused && schedule?.state !== 'active') return null;
  const act = async () => {
    await post(pathOf(name, isPaused ? 'resume' : 'pause'));
    return `${name}: ${isPaused ? 'resumed' : 'paused'}`;
  };
  return <Action needs="operate" label={isPaused ? 'Resume' : 'Pause'} act={act} />;
}
