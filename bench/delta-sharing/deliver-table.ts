import { equal } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '../../jobs/pull/choose-files.js';
import { firehoseDocument, pathsIn } from '../../test/support/firehose-api.js';
import type { Rig } from '../firehose/rig.js';

/** Creates a firehose with this input, and resolves once the partner has its `files` parquet files. */
export async function deliverTable({ api, partner }: Rig, input: object, file: Record<string, unknown>, files: number) {
  const before = pathsIn(partner.folder).length;
  const created = await api.call<{ id: string }>('POST', '/v1/configs', { ...firehoseDocument(partner, file), input });
  equal(created.status, 201);
  // The status is costly to make, on cores that are doing the work. So it is seldom asked for until the files are there.
  const hasArrived = () => pathsIn(partner.folder).filter((path) => !isHidden(path)).length >= before + files;
  for (let askedMs = Date.now(); ; await sleep(50)) {
    if (Date.now() - askedMs < 2_000 && !hasArrived()) continue;
    askedMs = Date.now();
    const { input: status } = await api.status(created.body.id);
    if (status?.state !== 'ok') throw new Error(`The input has stopped: ${JSON.stringify(status)}`);
    if (status.files_taken === files && (await api.status(created.body.id)).backlog.files === 0) return;
  }
}
