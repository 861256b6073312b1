import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { read, utils } from '@e965/xlsx';
import { stringify } from 'yaml';
import { Quayside } from '#dist/client/index.js';
import { FirehoseApi, pathsIn } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../pull/helpers.js';

const LAYOUT = {
  separator: ',',
  newline: 'crlf',
  header: false,
  quote: 'all',
  encoding: 'windows-1252',
  trailer: 'END,{count}',
  when_empty: 'send',
};
const QUERY = 'select id, city, total from orders where updated_at >= :from and updated_at < :to';

describe('firehoses that send what a partner specified', () => {
  let stack, partner, postgres, api, client;
  const preview = (...args) => stack.run(['firehose', 'preview', ...args]);

  before(async () => {
    [stack, partner, postgres] = await Promise.all([Stack.start(), startOpenSsh(), Postgres.start()]);
    await postgres.query(`create table orders (id bigint, city text, total numeric(9, 2), updated_at timestamptz);
      insert into orders select *, now() - interval '1 hour' from (values
        (9007199254740993, 'Forlì', 12.5), (2, 'Caffè "€", Roma', -0.1), (3, null, 0)) as rows`);
    const to = (path, file) => ({ sftp: partner.connection, file: { path, ...file } });
    const query = (text) => ({ sql: { connection_string: postgres.url, query: text, settle: '1s' } });
    const firehoses = {
      logistics: {
        input: { ...query(QUERY), schedule: { cron: '* * * * *', timezone: 'Europe/Rome' } },
        ...to('in/ORDERS_{date:YYYYMMDD}.csv', LAYOUT),
      },
      manual: {
        input: query(QUERY),
        ...to('manual/{seq:3}.csv', { ...LAYOUT, first_seq: 41, trailer: 'END,{count},{sum:total},{seq:4}' }),
      },
      workbook: { input: query('select id, city from orders'), ...to('out/a.xlsx', { extension: 'xlsx' }) },
      unfit: { input: query("select 'a' as name union all select '東'"), ...to('out/b.csv', LAYOUT) },
      messages: to('out/M{seq:2}.tsv', { separator: '\t', gzip: true }),
      relay: to('out/RELAY_{date:YYYYMMDD}.csv', {
        schema: [{ name: 'day', date_format: 'DD/MM/YYYY' }, { name: 'sku' }],
      }),
    };
    const feed = { match: 'P_{date:YYYYMMDD}.csv', key: 'sku', load: { firehose: 'relay', records: 'all' } };
    putFiles(stack.folder, { 'quayside.yaml': stringify({ firehoses, sources: { local: { feed } } }) });
    const [{ url }] = await Promise.all([stack.serve('up'), stack.output(['apply'])]);
    api = new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN);
    client = new Quayside({ url, token: stack.env.QUAYSIDE_TOKEN });
  });
  after(() => Promise.all([stack, partner, postgres].map((server) => server.stop())));

  it("previews a query's first rows, and uses up neither its window nor its {seq}", async () => {
    const { stdout, stderr } = await preview('manual', '--rows', '2');
    assert.equal(stdout, '"9007199254740993","Forlì","12.50"\n"2","Caffè ""€"", Roma","-0.10"\nEND,2,12.40,0041\n');
    assert.equal(stderr, 'manual/041.csv: the first 2 rows from the query. Nothing was sent.\n');
    const whole = await client.firehoses.preview('manual');
    assert.deepEqual([whole.rows, whole.has_more], [3, false]);

    assert.equal((await api.run('manual')).state, 'delivered');
    assert.deepEqual(readFileSync(join(partner.folder, 'manual/041.csv')), Buffer.from(whole.content, 'base64'));
    const { path, text, would_send } = await client.firehoses.preview('manual');
    assert.deepEqual(
      { path, text, would_send },
      { path: 'manual/042.csv', text: 'END,0,0.00,0042\r\n', would_send: true },
    );
  });

  it('previews a workbook as CSV, and saves the workbook itself', async () => {
    assert.match((await preview('workbook', '--output', 'a.xlsx')).stdout, /^id;city\n9007199254740993;Forlì\n/);
    const [sheet] = Object.values(read(readFileSync(join(stack.folder, 'a.xlsx'))).Sheets);
    assert.deepEqual(utils.sheet_to_json(sheet)[1], { id: 2, city: 'Caffè "€", Roma' });
  });

  it('fails a preview with the row and the column that a run would fail with', async () => {
    await assert.rejects(client.firehoses.preview('unfit'), /Row 2.*"name".*U\+6771/);
    assert.match(JSON.stringify(await api.run('unfit')), /Row 2.*`quayside firehose preview unfit --rows 1`/);
  });

  it('previews a sample or the waiting messages, and keeps control characters off the terminal', async () => {
    await assert.rejects(client.firehoses.preview('messages'), /give a file of sample messages/);
    putFiles(stack.folder, { 'sample.json': '[{"a":1.10},{"b":"\\u001b[2J"}]' });
    assert.equal((await preview('messages', 'sample.json')).stdout, 'a\tb\n1.10\t\n\t\\x1b[2J\n');

    for (const message of [{ n: 1 }, { n: 1 }]) await api.send('messages', message, { 'idempotency-key': 'once' });
    await api.send('messages', [{ n: 2 }, { n: 3, late: true }]);
    const { path, text, has_more } = await client.firehoses.preview('messages', { rows: 2 });
    assert.deepEqual({ path, text, has_more }, { path: 'out/M01.tsv.gz', text: 'n\tlate\n1\t\n2\t\n', has_more: true });
    assert.deepEqual(
      (await api.flush('messages')).files.map(({ path, rows }) => [path, rows]),
      [[path, 3]],
    );
  });

  it("previews a feed's last version", async () => {
    putFiles(stack.folder, { 'P_20270105.csv': 'sku,day\n001,2027-01-07\n002,2027-01-08\n003,2027-01-09\n' });
    await stack.output(['ingest', 'local', 'P_20270105.csv']);
    const { path, text, has_more } = await client.firehoses.preview('relay', { rows: 2 });
    assert.deepEqual(
      { path, text, has_more },
      { path: 'out/RELAY_20270105.csv', text: 'day;sku\n07/01/2027;001\n08/01/2027;002\n', has_more: true },
    );
  });

  it("delivers the query's rows byte for byte, when its own schedule fires", async () => {
    await until('a run is delivered', async () => (await api.status('logistics')).totals.files > 0, 150_000);
    const [name] = pathsIn(join(partner.folder, 'in')).filter((path) => /^ORDERS_\d{8}\.csv$/.test(path));
    const expected =
      '"9007199254740993","Forl\xec","12.50"\r\n"2","Caff\xe8 ""\x80"", Roma","-0.10"\r\n"3",,"0.00"\r\nEND,3\r\n';
    assert.equal(readFileSync(join(partner.folder, 'in', name), 'latin1'), expected);
  });
});
