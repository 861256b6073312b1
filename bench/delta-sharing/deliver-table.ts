import { equal } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { firehoseDocument } from '../../test/support/firehose-api.js';
import { until } from '../../test/support/wait.js';
import type { Rig } from '../firehose/rig.js';

/** Creates a firehose with this input, and resolves once the partner has its `files` parquet files. */
export async function deliverTable({ api, partner }: Rig, input: object, file: Record<string, unknown>, files: number) {
  const created = await api.call<{ id: string }>('POST', '/v1/configs', { ...firehoseDocument(partner, file), input });
  equal(created.status, 201);
  const isTaken = async () => {
    const { input: status } = await api.status(created.body.id);
    if (status?.state !== 'ok') throw new Error(`The input has stopped: ${JSON.stringify(status)}`);
    return status.files_taken === files;
  };
  await until('every file is in the outbox', () => sleep(75).then(isTaken), 3_600_000);
  await until('the outbox is empty', async () => (await api.status(created.body.id)).backlog.files === 0, 3_600_000);
}
