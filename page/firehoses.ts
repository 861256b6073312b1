import { formatBytes } from '../domain/text.js';
import type { FileReport, FlushReport } from '../jobs/firehose/reports.js';
import type { FirehoseReport, Problem } from '../jobs/status/schema.js';
import { may, post, shown } from './api.js';
import { askingButton, button, openPanel } from './controls.js';
import { actions, make, pill, row, small, table, temporalLink, update, type Child, type Tone } from './dom.js';
import { amount, number, when } from './format.js';

export const FIREHOSE_COLUMNS = ['Firehose', 'State', 'Open window', 'Backlog', 'Last delivered', ''];

const FILE_STATES: Record<FileReport['state'], [Tone, string]> = {
  waiting: ['busy', 'Waiting'],
  delivered: ['good', 'Delivered'],
  unconfirmed: ['warn', 'Unconfirmed'],
  set_aside: ['bad', 'Set aside'],
  dismissed: ['idle', 'Dismissed'],
};

let open: { id: string; panel: HTMLElement } | undefined;

export const labelOf = ({ name, path }: FirehoseReport): string => name ?? path;

export function firehoseRow(firehose: FirehoseReport, problems: Problem[]): HTMLElement {
  const { id, target, period, input, window, backlog, recent, url } = firehose;
  const [last] = recent;
  const waiting = backlog.files > 0 ? amount(backlog.files, 'file') : amount(backlog.unsealed_messages, 'message');
  const element = row(
    [
      button(labelOf(firehose), () => showFirehose(id), 'link'),
      small(input ? `${input.table} → ${target}` : `${target}, every ${period}`),
    ],
    stateOf(firehose, problems),
    input && window.messages === 0
      ? inputCell(input)
      : [amount(window.messages, 'message'), small('closes ', when(window.end))],
    backlog.oldest ? [waiting, small(`${formatBytes(backlog.bytes)}, due `, when(backlog.oldest))] : 'none',
    [when(last?.at), last && small(sizeOf(last))],
    actions(
      (last || backlog.files > 0) && temporalLink(url),
      window.messages > 0 && flushButton(firehose),
      filesButton(id),
    ),
  );
  // Two firehoses may look alike in all else, and their rows must not be taken for each other.
  element.dataset.id = id;
  return element;
}

function inputCell({ runs, files_waiting, last_poll }: NonNullable<FirehoseReport['input']>): Child[] {
  if (!runs) return [`${amount(files_waiting, 'shared file')} waiting`, small('polled ', when(last_poll))];
  const last = runs.last ? `${amount(runs.last.rows, 'row')} in the last run` : 'No run yet';
  return [last, runs.waiting ? small(`waits for ${runs.waiting.for}`) : runs.next && small('next ', when(runs.next))];
}

function stateOf({ state, deleted, backlog }: FirehoseReport, [problem]: Problem[]): Child {
  if (problem) return pill('bad', problem.title);
  if (state === 'retrying') return pill('warn', 'Retrying');
  if (deleted) return pill('idle', 'Deleted, finishing');
  return backlog.oldest ? pill('busy', 'Sending') : pill('good', 'OK');
}

const sizeOf = ({ rows, bytes }: Pick<FileReport, 'rows' | 'bytes'>): string =>
  (rows === undefined ? '' : `${amount(rows, 'row')}, `) + formatBytes(bytes);

export const filesButton = (id: string) => button('Files', () => showFirehose(id));

export const retryButton = (id: string) =>
  may('operate') &&
  button(
    'Retry',
    async () => `${amount((await post<{ files: number }>(`configs/${id}/retry`)).files, 'file')} to send`,
  );

const flushButton = (firehose: FirehoseReport) =>
  may('operate') &&
  askingButton('Flush', `Send ${labelOf(firehose)} now, before its window closes?`, async () => {
    const { state, delivered_count } = await post<FlushReport>(`configs/${firehose.id}/flush?wait=10s`);
    return state === 'delivered' ? `Delivered ${amount(delivered_count, 'file')}` : `Flush: ${state}`;
  });

function showFirehose(id: string): void {
  const firehose = shown.status?.firehoses.find((one) => one.id === id);
  if (firehose) open = { id, panel: openPanel(labelOf(firehose), temporalLink(firehose.url)) };
  updateFirehosePanel();
}

export function updateFirehosePanel(): void {
  const firehose = shown.status?.firehoses.find(({ id }) => id === open?.id);
  if (!open?.panel.isConnected || !firehose) return;
  const { id, path, target, problem, input, totals } = firehose;
  const files = [...firehose.set_aside, ...firehose.unconfirmed, ...firehose.recent];
  const failure = problem?.failure ?? input?.problem?.failure;
  const shared = [...(input?.held ?? []), ...(input?.set_aside ?? [])];
  update(open.panel, [
    make(
      'p',
      '',
      `${path} on ${target}`,
      small(`${id} · delivered so far: ${amount(totals.files, 'file')}, ${sizeOf(totals)}`),
    ),
    failure &&
      make('div', 'problem bad', make('p', '', `${failure.type}: ${failure.message}`), actions(retryButton(id))),
    shared.length > 0 &&
      table(
        ['Shared file', 'Partition', 'Why it was not sent'],
        shared.map((file) => row(file.id, file.partition, file.reason)),
      ),
    files.length > 0
      ? table(
          ['No.', 'File', 'State', 'When', 'Size', ''],
          files.map((file) => fileRow(id, file)),
        )
      : make('p', 'quiet', 'No file has been delivered yet.'),
  ]);
}

function fileRow(id: string, file: FileReport): HTMLElement {
  const { path, state, at, reason, dropped_fields: dropped } = file;
  const act = (action: string, done: string) => () =>
    post(`configs/${id}/${action}`, { file: file.number }).then(() => `${path}: ${done}`);
  return row(
    number(file.number),
    [path, small(reason ?? (dropped && `no column for ${dropped.join(', ')}`))],
    pill(...FILE_STATES[state]),
    when(at),
    [formatBytes(file.bytes), file.rows !== undefined && small(amount(file.rows, 'row'))],
    actions(
      state === 'set_aside'
        ? retryButton(id)
        : may('operate') &&
            askingButton('Resend', `Send ${path} to the partner again?`, act('resend', 'to be sent again')),
      may('admin') &&
        state !== 'delivered' &&
        askingButton('Dismiss', `Take ${path} off the status without sending it?`, act('dismiss', 'dismissed')),
    ),
  );
}
