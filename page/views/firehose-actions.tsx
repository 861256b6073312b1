import type { FlushReport } from '../../jobs/firehose/reports.js';
import type { FirehoseReport } from '../../jobs/status/schema.js';
import { post } from '../api.js';
import { Action } from '../components/action.js';
import { amount } from '../format.js';
import { labelOf } from '../status.js';

interface Props {
  firehose: FirehoseReport;
}

export function RetryDelivery({ firehose: { id } }: Props) {
  const act = async () => `${amount((await post<{ files: number }>(`configs/${id}/retry`)).files, 'file')} to send`;
  return <Action needs="operate" label="Retry" act={act} />;
}

export function Flush({ firehose }: Props) {
  async function act(): Promise<string> {
    const { state, failure, delivered_count } = await post<FlushReport>(`configs/${firehose.id}/flush?wait=10s`);
    if (failure) throw new Error(`${failure.type}: ${failure.message}`);
    return state === 'delivered' ? `Delivered ${amount(delivered_count, 'file')}` : `Flush: ${state}`;
  }
  if (firehose.window.messages === 0) return null;
  return (
    <Action
      needs="operate"
      label="Flush"
      confirm={`Send ${labelOf(firehose)} now, before its window closes?`}
      act={act}
    />
  );
}
