import { counted } from '../../domain/quantities.js';
import type { CheckReport, FileReport } from '../../domain/schemas/firehose-reports.js';
import type { JsonOption } from '../commands/define.js';
import { firehosePath } from '../library/firehoses.js';
import { printResult } from '../output.js';
import { callApi } from './call-api.js';
import { fileTable } from './reports.js';

export async function check(id: string, options: JsonOption & { acceptHostKey?: boolean }): Promise<void> {
  const path = firehosePath(id, `/check${options.acceptHostKey ? '?accept_host_key=true' : ''}`);
  printResult(options, await callApi<CheckReport>('POST', path), ({ host_key, steps }) => [
    `Host key: ${host_key.type} ${host_key.fingerprint}`,
    `Works: ${steps.join(', ')}`,
  ]);
}

export async function retry(id: string, options: JsonOption & { skipMissing?: boolean }): Promise<void> {
  const path = firehosePath(id, options.skipMissing ? '/retry?skip_missing=true' : '/retry');
  printResult(options, await callApi<{ files: number }>('POST', path), ({ files }) => [
    `${counted(files, 'file')} to send.`,
  ]);
}

export async function actOnFile(
  action: 'resend' | 'dismiss',
  id: string,
  file: string,
  options: JsonOption,
): Promise<void> {
  const request = { body: JSON.stringify({ file }), headers: { 'content-type': 'application/json' } };
  printResult(options, await callApi<FileReport>('POST', firehosePath(id, `/${action}`), request), (report) =>
    fileTable([report]),
  );
}
