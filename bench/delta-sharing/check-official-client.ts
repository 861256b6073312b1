import { deepEqual, equal } from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { filesIn } from '../../test/support/firehose-api.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { dataFile, parquetOf, SharedTable, structOf } from '../../test/support/shared-table.js';
import { SharingServer } from '../../test/support/sharing-server.js';
import { withRig } from '../firehose/rig.js';
import { deliverTable } from './deliver-table.js';
import { officialClient } from './official-client.js';

/** Checks that the official Python client reads from the test server the rows that Quayside delivers from it. */

const COLUMNS = {
  id: 'long',
  name: 'string',
  price: 'decimal(20,4)',
  ratio: 'double',
  bytes: 'binary',
  at: 'timestamp',
  tags: { type: 'array', elementType: 'string' },
  place: structOf({ city: 'string', zip: 'integer' }),
  day: 'date',
} as const;

const rows = (from: number, to: number, day: string) =>
  parquetOf(
    `SELECT 9007199254740993 + i AS id, 'é;"' || i AS name, (i * 1234567.8910)::DECIMAL(20,4) AS price, i / 7 AS ratio,
       from_hex(md5(i::TEXT)) AS bytes, make_timestamp(1798761600000000 + i * 1000001)::TIMESTAMPTZ AS "at",
       ['a', i::TEXT] AS tags, {'city': 'Roma', 'zip': i::INTEGER} AS place FROM range(${from}, ${to}) AS t(i)`,
    { day },
  );

/** As pyarrow writes it for older readers: the same file, with its times in INT96 and a few nanoseconds later. */
const TO_INT96 = `
import pyarrow as pa, pyarrow.parquet as pq
table = pq.read_table(args[0])
at = [time * 1000 + 789 for time in table['at'].cast(pa.int64()).to_pylist()]
table = table.set_column(5, 'at', pa.array(at, pa.timestamp('ns')))
pq.write_table(table, args[1], use_deprecated_int96_timestamps=True)`;

/** Compares as Python's values, so that neither side's way of printing them matters. */
const COMPARE = `
import datetime, decimal, json, pandas
ours = sorted(json.load(open(args[0]), parse_float=decimal.Decimal), key=lambda row: row['id'])
theirs = delta_sharing.load_as_pandas(url).sort_values('id').to_dict('records')
for row in ours:
    row.update(ratio=float(row['ratio']), bytes=bytes.fromhex(row['bytes']), at=pandas.Timestamp(row['at']).value,
               day=datetime.date.fromisoformat(row['day']))
for row in theirs:
    row.update(tags=list(row['tags']), at=row['at'].value)
different = [str(pair) for pair in zip(ours, theirs, strict=True) if list(pair[0].items()) != list(pair[1].items())]
print(json.dumps({'rows': len(theirs), 'different': different[:3]}))`;

const sharing = await SharingServer.start();
try {
  const python = await officialClient(sharing);
  const folder = scratchFolder('check');
  const [a, b] = [await rows(0, 300, '2027-01-01'), await rows(300, 500, '2027-01-01')];
  await python('none', TO_INT96, (await rows(500, 1_000, '2027-01-02')).path, join(folder, 'int96.parquet'));
  const table = new SharedTable(COLUMNS, ['day']).append(a, b).compact([a, b], await rows(0, 500, '2027-01-01'));
  table.append(dataFile(join(folder, 'int96.parquet'), { day: '2027-01-02' }));

  await withRig(0, async (rig) => {
    await deliverTable(rig, sharing.share('orders', table), { extension: 'json' }, 2);
    const files = Object.values(filesIn(rig.partner.folder));
    equal(files.length, 2);
    await writeFile(join(folder, 'ours.json'), `[${files.map((text) => text.trim().slice(1, -1)).join()}]`);
  });
  deepEqual(JSON.parse(await python('orders', COMPARE, join(folder, 'ours.json'))), { rows: 1_000, different: [] });
  console.log('The official client reads the same 1,000 rows that Quayside delivers.');
} finally {
  await sharing.stop();
}
