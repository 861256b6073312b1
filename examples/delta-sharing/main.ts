import { sqlText } from '../../formats/duckdb.js';
import { filesIn, FirehoseApi, firehoseDocument } from '../../test/support/firehose-api.js';
import { startRclone } from '../../test/support/rclone.js';
import { parquetOf, SharedTable } from '../../test/support/shared-table.js';
import { SharingServer } from '../../test/support/sharing-server.js';
import { Stack } from '../../test/support/stack.js';
import { until } from '../../test/support/wait.js';

/** A provider shares a table of orders, and a partner gets each new file of it as CSV. All of it runs on loopback. */

const orders = (values: string, day: string) => parquetOf(`FROM (VALUES ${values}) AS t(id, total, items)`, { day });

const monday = [
  await orders("(9007199254740993, 12.50, ['tea', 'milk'])", '2027-01-04'),
  await orders("(9007199254740994, 3.10, ['bread'])", '2027-01-04'),
];
const table = new SharedTable(
  { id: 'long', total: 'decimal(9,2)', items: { type: 'array', elementType: 'string' }, day: 'date' },
  ['day'],
).append(...monday);

const [stack, provider, partner] = await Promise.all([Stack.start(), SharingServer.start(), startRclone()]);
try {
  const api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  const shown = new Set<string>();
  const showDelivered = async (id: string, count: number): Promise<void> => {
    await until(`the partner has ${count} files`, async () => (await api.status(id)).totals.files === count);
    for (const [path, text] of Object.entries(filesIn(partner.folder)))
      if (!shown.has(path) && shown.add(path)) console.log(`\nOn the partner's server, ${path}:\n${text.trimEnd()}`);
  };

  provider.tables.set('orders', table);
  const input = {
    type: 'DELTA_SHARING',
    delta_sharing: {
      config: provider.profile,
      share: 'share',
      schema: 'default',
      table: 'orders',
      scheduler: { seconds: 2 },
    },
  };
  const document = { input, ...firehoseDocument(partner, { path: 'orders/orders.csv' }) };
  const { body: firehose } = await api.call<{ id: string }>('POST', '/v1/configs', document);
  console.log(`POST /v1/configs answered:\n${JSON.stringify(firehose, null, 2)}`);
  await showDelivered(firehose.id, 2);

  console.log("\nThe provider compacts Monday's two files into one, and adds Tuesday's. Only Tuesday's is sent.");
  const compacted = await parquetOf(`FROM read_parquet([${monday.map(({ path }) => sqlText(path)).join()}])`, {
    day: '2027-01-04',
  });
  table.compact(monday, compacted).append(await orders("(9007199254740995, 7.00, ['eggs'])", '2027-01-05'));
  await showDelivered(firehose.id, 3);
} finally {
  await Promise.all([stack.stop(), provider.stop(), partner.stop()]);
}
