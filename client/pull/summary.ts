import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import type { PullSummary } from '../../domain/pull/run.js';
import { counted, formatBytes } from '../../domain/quantities.js';

export function describePull(summary: PullSummary): string {
  const { source, directory, localFolder, files, bytes, versions, skipped, notReady } = summary;
  const from = directory ? ` from ${directory}` : '';
  const parts = [
    `${source}: ${counted(files, 'file')} (${formatBytes(bytes)})${from} to ${localFolder}`,
    counted(versions, 'new version'),
    skipped > 0 && `${skipped} skipped as unchanged`,
    notReady > 0 && `${notReady} not ready`,
  ];
  return parts.filter(Boolean).join('; ');
}

/** As `--json` shows it. */
export function pullReport({ startedMs, localFolder, notReady, ...summary }: PullSummary) {
  return { ...summary, started: timestampOf(startedMs), local_folder: localFolder, not_ready: notReady };
}

export function requireAllFiles({ unreadable }: PullSummary): void {
  if (unreadable) throw new QuaysideError('FilesUnreadable', unreadable);
}
