import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import cliProgress from 'cli-progress';
import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { LEFT_BECAUSE, type LeftBecause, type PullProgress, type PullSummary } from '../../domain/pull-run.js';
import { counted, formatBytes, printable, quoted } from '../../domain/text.js';
import { runningPull, startPull, summaryDespite, type PullHandle } from '../../jobs/pull/pull-workflows.js';
import { interruption } from '../interruption.js';
import { byUser } from '../user.js';

const POLL_EVERY_MS = 500;

/** A pull's progress on standard error: a bar on a terminal, and elsewhere only the lines. */
export class ProgressView {
  private bar: cliProgress.SingleBar | undefined;
  private readonly printed = new Set<string>();

  /** Set `printsEvents` if the user cannot see the worker's log. */
  constructor(private readonly printsEvents: boolean) {}

  show({ attempt, attempts, previousFailure, storeFailure, files, totalFiles, bytes, totalBytes }: PullProgress): void {
    if (previousFailure)
      this.printOnce(`attempt ${attempt} of ${attempts}, after ${previousFailure.type}: ${previousFailure.message}`);
    if (storeFailure) this.printOnce(`waiting: ${storeFailure.message}`);
    if (!process.stderr.isTTY || totalFiles === 0) return;
    const text = `${files}/${totalFiles} files, ${formatBytes(bytes)} of ${formatBytes(Math.max(bytes, totalBytes))}`;
    if (!this.bar) {
      this.bar = new cliProgress.SingleBar(
        {
          format: '{bar} {percentage}%  {text}',
          barsize: 30,
          clearOnComplete: true,
          forceRedraw: true,
          gracefulExit: false,
        },
        cliProgress.Presets.shades_classic,
      );
      this.bar.start(1, 0, { text });
    }
    this.bar.update(totalBytes > 0 ? Math.min(1, bytes / totalBytes) : files / totalFiles, { text });
  }

  /** Writes a whole line above the bar. */
  write(line: string): void {
    process.stderr.write(this.bar ? `\r\x1b[K${line}` : line);
  }

  close(): void {
    this.bar?.stop();
    this.bar = undefined;
  }

  private printOnce(event: string): void {
    if (this.printsEvents && !this.printed.has(event)) this.write(`${printable(event)}\n`);
    this.printed.add(event);
  }
}

/** Starts a pull, after the one that is running if there is one: that one may have listed the directory too early. */
export async function startPullInTurn(temporal: Client, source: string, taskQueue?: string): Promise<PullHandle> {
  for (let isFirstTry = true; ; isFirstTry = false) {
    const started = await startPull(temporal, source, byUser(), taskQueue);
    if (started) return started;
    if (isFirstTry) process.stderr.write(`${source} is being pulled already; waiting for that run to end\n`);
    await sleep(POLL_EVERY_MS, undefined, { signal: interruption() });
  }
}

/** Shows a pull's progress until it ends. Ctrl-C cancels it, and waits for it to clean up. */
export async function followPull(
  temporal: Client,
  source: string,
  handle: PullHandle,
  view: ProgressView,
): Promise<PullSummary> {
  const ended = new AbortController();
  const watching = (async () => {
    let isCancelled = false;
    while (await sleep(POLL_EVERY_MS, true, { signal: ended.signal }).catch(() => false)) {
      if (interruption().aborted && !isCancelled)
        isCancelled = await handle.cancel().then(
          () => true,
          () => false,
        );
      const running = await runningPull(temporal, source).catch(() => undefined);
      if (running?.progress && !ended.signal.aborted) view.show(running.progress);
    }
  })();
  try {
    return await handle.result().catch(summaryDespite);
  } finally {
    ended.abort();
    await watching;
    view.close();
  }
}

export function describePull(summary: PullSummary): string {
  const { source, directory, localFolder, files, bytes, versions, skipped, notReady, leftOnServer = {} } = summary;
  const { settling = 0, newFeeds = [], unmarked, forwarded = {}, unmatchedRules = [], unmatchedFiles: left } = summary;
  const to = localFolder ? ` to ${localFolder}` : '';
  const from = directory ? ` from ${directory}` : '';
  const parts = [
    `${source}: ${counted(files, 'file')} (${formatBytes(bytes)})${from}${to}`,
    counted(versions, 'new version'),
    skipped > 0 && `${skipped} skipped as unchanged`,
    notReady > 0 && `${notReady} not ready${unmarked ? `: ${unmarked.path} waits for ${unmarked.marker}` : ''}`,
    settling > 0 && `${settling} left for a later run ${LEFT_BECAUSE.recent}`,
    ...Object.entries(forwarded).map(([firehose, count]) => `${count} forwarded to ${firehose}`),
    ...unmatchedRules.map((rule) => `no file matches the rule that forwards ${rule}`),
    left &&
      `${left.count} left on the server, because no rule and no feed matches: ${left.paths.map(quoted).join(', ')}${left.count > left.paths.length ? ', …' : ''}`,
    ...newFeeds.map((feed) => `${feed} starts from its sibling's newest version`),
    ...Object.entries(leftOnServer).map(
      ([why, count]) => `${count} left on the server ${LEFT_BECAUSE[why as LeftBecause]}`,
    ),
  ];
  return parts.filter(Boolean).join('; ');
}

/** As `--json` shows it. */
export function pullReport({
  startedMs,
  localFolder,
  notReady,
  leftOnServer,
  newFeeds,
  unmatchedRules,
  unmatchedFiles,
  ...summary
}: PullSummary) {
  return {
    settling: 0,
    forwarded: {},
    ...summary,
    started: timestampOf(startedMs),
    local_folder: localFolder ?? null,
    new_feeds: newFeeds ?? [],
    unmatched_rules: unmatchedRules ?? [],
    unmatched_files: unmatchedFiles ?? { count: 0, paths: [] },
    not_ready: notReady,
    left_on_server: { recent: 0, cut: 0, changed: 0, ...leftOnServer },
  };
}

export function requireAllFiles({ unreadable }: PullSummary): void {
  if (unreadable) throw new QuaysideError('FilesUnreadable', unreadable);
}
