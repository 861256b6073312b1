import { writeFile } from 'node:fs/promises';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { counted, printable } from '../../domain/text.js';
import { readTextFile } from '../../formats/text-file.js';
import type { PreviewReport } from '../../jobs/firehose/reports.js';
import { withUnappliedNotice } from '../config/unapplied-notice.js';
import { firehosePath } from '../library/firehoses.js';
import { withQuery } from '../library/json-api.js';
import { printNotice, printResult, type JsonOption } from '../output.js';
import { callApi } from './call-api.js';

export interface PreviewOptions extends JsonOption {
  rows: string;
  output?: string;
}

const ORIGINS: Record<PreviewReport['origin'], string> = {
  input: 'the query',
  messages: 'the waiting messages',
  feed: "the feed's last version",
  sample: 'the sample',
};

export async function preview(id: string, samplePath: string | undefined, options: PreviewOptions): Promise<void> {
  const body = JSON.stringify({ sample: samplePath && (await readTextFile(samplePath)) });
  const path = withQuery(firehosePath(id, '/preview'), { rows: options.rows });
  const report = await withUnappliedNotice(
    callApi<PreviewReport>('POST', path, { body, headers: { 'content-type': 'application/json' } }),
  );
  if (options.output)
    await writeFile(options.output, report.content, 'base64').catch((error: unknown) => {
      throw new QuaysideError('BadConfiguration', `Cannot write ${options.output}: ${failureOf(error).message}.`);
    });
  if (options.json) return printResult(options, report, () => []);
  // Tabs and line ends belong to the layout. Any other control character is a row's, and must not reach the terminal.
  process.stdout.write(report.text.replaceAll('\r\n', '\n').replace(/[^\t\n]+/g, printable));
  printNotice([summaryOf(report)]);
}

function summaryOf({ origin, path, rows, has_more, would_send, extension }: PreviewReport): string {
  if (!would_send) return `There are no rows from ${ORIGINS[origin]} now, so no file would be sent.`;
  const shown = `${has_more ? 'the first ' : ''}${counted(rows, 'row')} from ${ORIGINS[origin]}`;
  const form = ['xlsx', 'parquet'].includes(extension) ? ', shown as CSV' : '';
  return `${path}: ${shown}${form}. Nothing was sent.`;
}
