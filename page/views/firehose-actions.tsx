import type { FileReport, ResendReport, RunReport } from '../../jobs/firehose/reports.js';
import type { FirehoseReport } from '../../jobs/status/schema.js';
import { post, withQuery } from '../api.js';
import { Action, Download, Unfinished } from '../components/action.js';
import { amount, fromNow, number } from '../format.js';
import { labelOf } from '../status.js';

const WAIT = '10s';

interface Props {
  firehose: FirehoseReport;
}

export function RetryDelivery({ firehose: { id, input } }: Props) {
  async function act(): Promise<string> {
    const { files } = await post<{ files: number }>(`configs/${id}/retry`);
    return files === 0 && input ? 'Trying the input again' : `Trying again, with ${amount(files, 'file')} to send`;
  }
  return <Action needs="operate" label="Retry" act={act} />;
}

export function Flush({ firehose }: Props) {
  const { id, window, backlog } = firehose;
  if (window.messages + backlog.unsealed_messages === 0) return null;
  return (
    <Action
      needs="operate"
      label="Flush"
      confirm={`Send ${labelOf(firehose)} now, before its window closes?`}
      act={async () => outcomeOf(await post(`configs/${id}/flush?wait=${WAIT}`), false)}
    />
  );
}

export function RunQuery({ firehose }: Props) {
  if (!firehose.input?.runs || firehose.deleted) return null;
  return (
    <Action
      needs="operate"
      label="Run now"
      confirm={`Run the query of ${labelOf(firehose)} now, and send its rows to the partner?`}
      act={async () => outcomeOf(await post(`configs/${firehose.id}/run?wait=${WAIT}`), true)}
    />
  );
}

/** Throws unless everything has arrived. */
function outcomeOf(report: RunReport, isRun: boolean): string {
  const { state, failure, delivered_count: delivered, run } = report;
  const cause = failure ? `${failure.type}: ${failure.message}` : '';
  const some = delivered > 0 ? `Delivered ${amount(delivered, 'file')}, but not all. ` : '';
  switch (state) {
    case 'delivered':
      if (delivered === 0) return isRun ? 'The query found no rows, so no file was sent' : 'There was nothing to send';
      return `Delivered ${amount(delivered, 'file')}${run ? ` with ${amount(run.rows, 'row')}` : ''}`;
    case 'waiting':
      throw new Unfinished(
        `${some}${isRun ? 'The run' : 'The flush'} is not done yet, and goes on. ${delayOf(report, isRun)}`,
      );
    case 'incomplete':
      throw new Error(some + heldIn(report.files));
    case 'failed':
      throw new Error(`Nothing was sent. ${cause}`);
    case 'parked':
    case 'blocked':
      throw new Error(`${some}The firehose is ${state}, and keeps what it has not delivered. ${cause}`);
  }
}

function delayOf({ failure, attempts, next_try, waiting_for, run, files }: RunReport, isRun: boolean): string {
  if (failure) {
    const next = next_try ? `, and the next is due ${fromNow(next_try)}` : '';
    return `${attempts ? `Attempt ${number(attempts)}` : 'An attempt'} failed${next}. ${failure.type}: ${failure.message}`;
  }
  if (waiting_for) return `The query waits for ${waiting_for}.`;
  if (isRun && !run) return 'The query has not ended.';
  return files.some(({ state }) => state === 'waiting')
    ? 'Files are waiting to be sent, and no attempt has failed.'
    : 'The messages have not been made into files yet.';
}

function heldIn(files: FileReport[]): string {
  const [first, ...others] = files.filter(({ state }) => state === 'set_aside' || state === 'unconfirmed');
  if (!first) return 'Some files were set aside or are unconfirmed.';
  const more = others.length > 0 ? ' Other files have not arrived either.' : '';
  return first.state === 'set_aside'
    ? `${first.path} was set aside: ${first.reason}${more}`
    : `${first.path} is unconfirmed. Ask the partner whether it arrived.${more}`;
}

/** What a copy will be called, in sentences. */
function nameOfCopy({ path, path_if_taken: otherPath }: FileReport): string[] {
  return [
    `It will arrive as ${path}`,
    otherPath
      ? `If that name is still on the server, it will arrive as ${otherPath}`
      : 'It replaces any file of that name on the server.',
  ];
}

export function FileActions({ firehose, file }: Props & { file: FileReport & { available: boolean } }) {
  const { id } = firehose;
  const { path, state, available } = file;
  const which = { file: file.number };
  async function resend(): Promise<string | undefined> {
    const send = (isDryRun: boolean) => post<ResendReport>(`configs/${id}/resend`, { ...which, dry_run: isDryRun });
    const foreseen = await send(true);
    const question = [`Send ${path} to the partner again?`, ...nameOfCopy(foreseen)].join('\n\n');
    if (!foreseen.already_waiting && !confirm(question)) return undefined;
    const copy = foreseen.already_waiting ? foreseen : await send(false);
    return copy.already_waiting
      ? `A copy of ${path} is waiting already, as file ${copy.number}. No second copy was made.`
      : `A copy of ${path} is waiting, as file ${copy.number}.`;
  }
  return (
    <>
      {available && <Download path={withQuery(`configs/${id}/files/content`, which)} name={path} />}
      {state === 'set_aside' && <RetryDelivery firehose={firehose} />}
      {available && state !== 'set_aside' && state !== 'waiting' && (
        <Action needs="operate" label="Resend" act={resend} />
      )}
      {(state === 'set_aside' || state === 'unconfirmed') && (
        <Action
          needs="admin"
          label="Dismiss"
          confirm={`Take ${path} off the status without sending it?`}
          act={() => post(`configs/${id}/dismiss`, which).then(() => `Dismissed ${path}`)}
        />
      )}
    </>
  );
}
