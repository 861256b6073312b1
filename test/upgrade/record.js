// Records what this release leaves behind, for later releases to open: `node test/upgrade/record.js`.
// Run it for each release. It adds a folder named after the version; the earlier ones stay as they are.
// To try the recorder, give it another version, such as 0.0.1, and delete that folder afterwards.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { stringify } from 'yaml';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { FirehoseApi, firehoseDocument, pathsIn } from '#dist/test/support/firehose-api.js';
import { parquetOf, SharedTable } from '#dist/test/support/shared-table.js';
import { SharingServer } from '#dist/test/support/sharing-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import * as workflows from '#dist/workflows/index.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { dumpBucket, FIXTURE_ENV, FIXTURES, versionToRecord, withoutThisMachine } from './fixture.js';
import { leaveFormat2Work } from './record-format-2.js';

const folder = join(FIXTURES, versionToRecord());
if (existsSync(folder)) throw new Error(`${folder} exists, and a release's recording must never change.`);
const stack = await Stack.start({ env: { ...FIXTURE_ENV, QUAYSIDE_DELIVERY_DELAY: '100ms' } });
const [supplier, customer, sharing] = [await startFaultServer(), await startFaultServer(), await SharingServer.start()];
const { temporal, vault } = stack.services;

async function leaveWorkAtEveryStage() {
  const [node, worker] = [await stack.serve('api'), await stack.serve('worker')];
  const api = new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN);
  const table = new SharedTable({ n: 'long' }).append(await parquetOf('SELECT 1 AS n'));
  const input = sharing.share('table', table, { scheduler: { seconds: 60 } });
  const shared = (
    await api.call('POST', '/v1/configs', { ...firehoseDocument(customer, { path: 'shared.csv' }), input })
  ).body.id;
  const [changes, orders] = [
    await api.create(customer, { path: 'changes.csv' }),
    await api.create(customer, { path: 'orders.csv' }),
  ];
  const { token } = (await api.call('POST', '/v1/tokens', { name: 'shop', firehoses: [orders] })).body;

  const sftp = { ...supplier.connection, directory: '/' };
  const feeds = { products: { match: 'products.csv', key: 'sku', load: { firehose: changes } } };
  const sources = {
    acme: { sftp, feeds, schedule: { cron: '0 0 1 1 *' }, retry: { base_delay: '10ms' }, retention: '100y' },
    lost: { sftp: { ...sftp, directory: '/lost' } },
  };
  writeFileSync(join(stack.folder, 'quayside.yaml'), stringify({ sources }));
  await stack.output(['apply']);
  putFiles(supplier.folder, { 'products.csv': 'sku,price\n1,10\n2,20\n', 'notes.txt': 'first' });
  supplier.faults.dropConnections = 1;
  await stack.output(['schedule', 'trigger', 'acme']);
  await until('the scheduled pull has run', async () => (await stack.keys('result/acme/')).length === 4);
  putFiles(supplier.folder, { 'products.csv': 'sku,price\n1,11\n2,20\n' });
  await stack.output(['run', 'acme']);
  await stack.run(['run', 'lost']);
  for (const id of ['sweep', 'retention', `input/${String(shared)}`]) await temporal.schedule.getHandle(id).trigger();
  await until('the shared file is delivered', () => pathsIn(customer.folder).some((path) => path.startsWith('shared')));

  const finishFormat2Work = await leaveFormat2Work({ stack, api, supplier, customer });

  await api.send(orders, { n: 'delivered' });
  customer.faults.dropConnections = 1;
  await api.flush(orders);
  customer.password = 'changed by the partner';
  await api.send(orders, { n: 'sealed' }, { 'idempotency-key': 'sealed' });
  await api.flush(orders);
  await api.send(orders, { n: 'open' });
  await worker.stop();
  await api.send(orders, 'a document', { 'content-type': 'text/plain', 'file-path': 'document.txt' });

  const products = TestFeed.of(stack, await getSource(vault, 'acme'), 'acme/products');
  await products.record('sku,price\n1,11\n2,20\n3,30\n', 'products.csv');
  return { orders, changes, shared, token, format2: await finishFormat2Work() };
}

/** Of each workflow type, the run with the most events for each way of ending. */
async function saveHistories() {
  const longest = new Map();
  for await (const { type, status, workflowId, runId } of temporal.workflow.list()) {
    if (!(type in workflows)) continue;
    const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    const name = `${type}-${status.name.toLowerCase()}`;
    if (history.events.length > Math.max(4, longest.get(name)?.events.length ?? 0)) longest.set(name, history);
  }
  for (const [name, history] of longest) {
    const cleaned = (field, value) => {
      if (field === 'stackTrace') return undefined;
      if (field === 'data' && typeof value === 'string') return btoa(withoutThisMachine(atob(value), stack));
      return typeof value === 'string' ? withoutThisMachine(value, stack) : value;
    };
    writeFileSync(
      join(folder, 'histories', `${name}.json`),
      `${JSON.stringify(JSON.parse(historyToJSON(history)), cleaned)}\n`,
    );
  }
}

try {
  const bucket = await dumpBucket(stack, { facts: await leaveWorkAtEveryStage() });
  mkdirSync(join(folder, 'histories'), { recursive: true });
  writeFileSync(join(folder, 'bucket.json'), bucket);
  await saveHistories();
} finally {
  await Promise.all([stack, supplier, customer, sharing].map((part) => part.stop()));
}
