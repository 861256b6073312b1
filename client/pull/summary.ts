import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { LEFT_BECAUSE, type LeftBecause, type PullSummary } from '../../domain/pull/run.js';
import { counted, formatBytes } from '../../domain/quantities.js';

export function describePull(summary: PullSummary): string {
  const { source, directory, localFolder, files, bytes, versions, skipped, notReady, leftOnServer = {} } = summary;
  const from = directory ? ` from ${directory}` : '';
  const parts = [
    `${source}: ${counted(files, 'file')} (${formatBytes(bytes)})${from} to ${localFolder}`,
    counted(versions, 'new version'),
    skipped > 0 && `${skipped} skipped as unchanged`,
    notReady > 0 && `${notReady} not ready`,
    ...Object.entries(leftOnServer).map(
      ([why, count]) => `${count} left on the server ${LEFT_BECAUSE[why as LeftBecause]}`,
    ),
  ];
  return parts.filter(Boolean).join('; ');
}

/** As `--json` shows it. */
export function pullReport({ startedMs, localFolder, notReady, leftOnServer, ...summary }: PullSummary) {
  return {
    ...summary,
    started: timestampOf(startedMs),
    local_folder: localFolder,
    not_ready: notReady,
    left_on_server: { recent: 0, cut: 0, changed: 0, ...leftOnServer },
  };
}

export function requireAllFiles({ unreadable }: PullSummary): void {
  if (unreadable) throw new QuaysideError('FilesUnreadable', unreadable);
}
