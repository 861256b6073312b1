import { createInterface } from 'node:readline/promises';
import { QuaysideError } from '../domain/failures.js';
import { sumOf } from '../domain/grouping.js';
import { KEEP_REASONS } from '../domain/keep-reasons.js';
import { counted, formatBytes } from '../domain/text.js';
import type { ForgetReport } from '../jobs/past/forget-reports.js';
import { forgetVersions, type ForgetOptions } from '../jobs/upkeep/forget.js';
import { interruption } from './interruption.js';
import { printNotice, printResult, table, type JsonOption } from './output.js';
import { withStore } from './with-services.js';

export function forget(feed: string, options: JsonOption & ForgetOptions & { yes?: boolean }): Promise<void> {
  const { before, dryRun, yes } = options;
  return withStore(async (services) => {
    const report = await forgetVersions(services, feed, { before, dryRun: dryRun ?? !yes });
    if (dryRun || yes || report.removed.length === 0)
      return printResult(options, report, () => [...tablesOf(report), summaryOf(report)]);
    printNotice([...tablesOf(report), summaryOf(report)]);
    await requireConsent();
    const done = await forgetVersions(services, feed, { before: report.before, expected: report.removed.length });
    printResult(options, done, () => [summaryOf(done)]);
  });
}

async function requireConsent(): Promise<void> {
  if (!process.stdin.isTTY)
    throw new QuaysideError('BadConfiguration', 'Nothing was removed. There is no terminal to ask at, so add --yes.');
  const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const answer = await Promise.race([
    terminal.question('This cannot be undone. Remove them? [y/N] ', { signal: interruption() }).catch(() => ''),
    new Promise<string>((resolve) => terminal.once('close', () => resolve(''))),
  ]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new QuaysideError('Cancelled', 'Nothing was removed.');
}

function tablesOf({ removed, kept, dry_run }: ForgetReport): string[] {
  const cellsOf = ({ at, name, stages, bytes }: ForgetReport['removed'][number]) => [
    at,
    name,
    stages.join(','),
    formatBytes(bytes),
  ];
  const columns = ['FILE', 'STAGES', 'SIZE'];
  const reasoned = kept.map((version) => [...cellsOf(version), KEEP_REASONS[version.reason]]);
  return [
    ...(removed.length > 0
      ? [...table([dry_run ? 'TO REMOVE' : 'REMOVED', ...columns], removed.map(cellsOf)), '']
      : []),
    ...(kept.length > 0 ? [...table(['KEPT', ...columns, 'WHY'], reasoned), ''] : []),
  ];
}

function summaryOf({ feed, before, removed, kept, dry_run }: ForgetReport): string {
  const bytes = formatBytes(sumOf(removed, (version) => version.bytes));
  const going = `${dry_run ? 'would remove' : 'removed'} ${counted(removed.length, 'version')} (${bytes})`;
  const staying = kept.length > 0 ? `; ${counted(kept.length, 'version')} still needed` : '';
  return `${feed}: ${removed.length > 0 ? going : 'nothing to remove'} from before ${before}${staying}`;
}
