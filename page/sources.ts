import type { RunReport, SourceFiles } from '../api/replies.js';
import { formatBytes } from '../domain/text.js';
import type { Problem, SourceStatus } from '../jobs/status/schema.js';
import { get, may, post } from './api.js';
import { button, loading, openPanel } from './controls.js';
import { actions, make, pill, row, small, table, temporalLink, type Child } from './dom.js';
import { downloadButton, showFeed } from './feed-panel.js';
import { amount, exactly, number, when } from './format.js';

export const SOURCE_COLUMNS = ['Source', 'State', 'Last run', 'Last new file', 'Next run', ''];

const pathOf = (source: string, action: string): string => `sources/${encodeURIComponent(source)}/${action}`;

export function sourceRow(source: SourceStatus, problems: Problem[]): HTMLElement {
  const { name, kind, schedule, running, last_run: run, last_version, expected_by } = source;
  const result =
    run &&
    (run.failure?.type ?? `${amount(run.files, 'file')}, ${formatBytes(run.bytes)}, ${number(run.versions)} new`);
  const progress = running?.total_files ? `${running.files} of ${amount(running.total_files, 'file')}` : 'connecting';
  const isPaused = schedule?.state === 'paused';
  return row(
    [
      button(name, () => showFiles(name), 'link'),
      small({ sftp: 'SFTP', ftp: 'FTP', s3: 'S3', folder: 'Folder', url: 'HTTP', ingest: 'Ingested' }[kind]),
    ],
    stateOf(source, problems),
    running
      ? [when(running.started), small(running.attempt ? `attempt ${running.attempt}: ${progress}` : 'waiting')]
      : [when(run?.started), small(result)],
    [when(last_version), expected_by && small('next due ', when(expected_by))],
    [schedule && schedule.state !== 'active' ? schedule.state : when(schedule?.next), small(schedule?.when)],
    actions(
      temporalLink((running ?? run)?.url),
      may('operate') &&
        (isPaused || schedule?.state === 'active') &&
        button(isPaused ? 'Resume' : 'Pause', async () => {
          await post(pathOf(name, isPaused ? 'resume' : 'pause'));
          return `${name}: ${isPaused ? 'resumed' : 'paused'}`;
        }),
      runButton(source, 'Run'),
    ),
  );
}

export function runButton({ name, kind, running }: SourceStatus, label: string): Child {
  if (!may('operate')) return false;
  if (running) return button('Cancel', () => post(pathOf(name, 'cancel')).then(() => `${name}: cancelled`));
  const run = async () =>
    `${name}: ${(await post<RunReport>(pathOf(name, 'run'))).started ? 'started' : 'running already'}`;
  return kind !== 'ingest' && button(label, run);
}

function stateOf({ running, last_run: run, last_version, schedule }: SourceStatus, [problem]: Problem[]): Child {
  if (running) return pill('busy', 'Running');
  if (problem) return pill('bad', problem.title);
  if (schedule?.state === 'paused') return pill('warn', 'Paused');
  if (run?.failure) return pill('idle', 'Cancelled');
  return run || last_version ? pill('good', 'OK') : pill('idle', 'Nothing yet');
}

function showFiles(source: string): void {
  const listing = async () => {
    const { files, total } = await get<SourceFiles>(pathOf(source, 'files'));
    if (total === 0) return [make('p', 'quiet', 'No file has come yet.')];
    const rows = files.map(({ feed, at, name }) =>
      row(
        button(name, () => showFeed(feed), 'link'),
        exactly(at),
        when(at),
        actions(downloadButton('Download', feed, 'raw', at, name)),
      ),
    );
    return [
      table(['File', 'Latest version', '', ''], rows),
      total > files.length && small(`The newest ${files.length} of ${number(total)}.`),
    ];
  };
  openPanel(source).append(loading(listing));
}
