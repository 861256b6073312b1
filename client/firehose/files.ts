import { pipeline } from 'node:stream/promises';
import { QuaysideError } from '../../domain/failures.js';
import { shortTime } from '../../domain/layout.js';
import { formatBytes } from '../../domain/text.js';
import type { FileReport, ListedFile, ResendReport } from '../../jobs/firehose/reports.js';
import { interruption } from '../interruption.js';
import { Firehoses } from '../library/firehoses.js';
import { JsonApi } from '../library/json-api.js';
import { printNotice, printResult, table, type JsonOption } from '../output.js';
import { apiCaller } from './call-api.js';

export interface FilesOptions extends JsonOption {
  since?: string;
  name?: string;
  limit?: string;
}

const firehoses = async (): Promise<Firehoses> => new Firehoses(new JsonApi(await apiCaller(), 0));

export async function list(id: string, options: FilesOptions): Promise<void> {
  const { since, name, limit } = options;
  if (limit !== undefined && !/^[1-9]\d*$/.test(limit))
    throw new QuaysideError('BadConfiguration', '--limit must be a whole number from 1.');
  const files: ListedFile[] = [];
  for await (const file of (await firehoses()).files(id, { since, name, limit: limit ? Number(limit) : undefined }))
    files.push(file);
  printResult(options, files, () => fileTable(files, { withHash: true }));
  if (files.length === 0 && !options.json)
    printNotice([
      since || name ? 'No file matches.' : 'No files.',
      ...(name && !name.includes('*') ? [`To find a part of a name, give --name '*${name}*'.`] : []),
    ]);
}

export async function get(id: string, file: string): Promise<void> {
  const body = await (await firehoses()).download(id, file);
  await pipeline(body, process.stdout, { end: false, signal: interruption() }).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== 'ECONNRESET') throw error;
    throw new QuaysideError('NetworkError', 'The download broke off, so the output is incomplete. Try again.');
  });
}

export async function resend(id: string, file: string, options: JsonOption & { dryRun?: boolean }): Promise<void> {
  const copy = await (await firehoses()).resend(id, file, { dryRun: options.dryRun });
  printResult(options, copy, () => describeCopy(copy, options.dryRun));
}

function describeCopy(copy: ResendReport, isDryRun = false): string[] {
  const { number, copy_of: original, path, path_if_taken: otherPath } = copy;
  const arrives = isDryRun && !copy.already_waiting ? 'would arrive' : 'will arrive';
  return [
    copy.already_waiting
      ? `A copy of file ${original} is waiting already, as file ${number}. No second copy was made.`
      : isDryRun
        ? `Nothing was sent. The copy would be of file ${original}.`
        : `A copy of file ${original} is waiting, as file ${number}.`,
    `It ${arrives} as ${path}`,
    otherPath
      ? `If that name is still on the server, it ${arrives} as ${otherPath}`
      : 'It replaces any file of that name on the server.',
  ];
}

export async function dismiss(id: string, file: string, options: JsonOption): Promise<void> {
  printResult(options, await (await firehoses()).dismiss(id, file), (report) => fileTable([report]));
}

export function fileTable(files: (FileReport | ListedFile)[], { withHash = false } = {}): string[] {
  if (files.length === 0) return [];
  return table(
    ['NO.', 'STATE', 'AT', 'ROWS', 'SIZE', ...(withHash ? ['SHA-256'] : []), 'PATH', 'NOTE'],
    files.map((file) => [
      file.number,
      file.state.replace('_', ' '),
      shortTime(file.at),
      file.rows,
      formatBytes(file.bytes),
      ...(withHash ? [file.sha256] : []),
      file.path,
      notesOn(file).filter(Boolean).join('; '),
    ]),
  );
}

const notesOn = (file: FileReport | ListedFile) => [
  file.copy_of && `copy of ${file.copy_of}, resent by ${file.resent_by}`,
  file.provisional && (file.path_if_taken ? `${file.path_if_taken} if the name is taken` : 'name not final'),
  'available' in file && !file.available && 'bytes no longer stored',
  file.dropped_fields && `no column for ${file.dropped_fields.join(', ')}`,
  file.reason,
];
