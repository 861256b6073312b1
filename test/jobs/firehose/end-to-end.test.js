import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import { readFirehose } from '#dist/jobs/firehose/firehoses.js';
import { sendMessages } from '#dist/jobs/firehose/intake/intake.js';
import { sendRows } from '#dist/jobs/firehose/seal/seal-rows.js';
import { isHidden } from '#dist/jobs/pull/choose-files.js';
import { filesIn, FirehoseApi, firehoseDocument, pathsIn } from '#dist/test/support/firehose-api.js';
import { startGnuPg } from '#dist/test/support/gnupg.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { read } from '#dist/test/support/read-file.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const EXAMPLE = '{"field1":"value","field2":{"field3":"value3"},"field4":["value4"]}';
const NDJSON = { 'content-type': 'application/x-ndjson' };
const label = (ms) => new Date(ms).toISOString().slice(0, 16).replace('T', '_');
const lines = (messages) => messages.map((message) => JSON.stringify(message)).join('\n');
const noisy = (count) => Array.from({ length: count }, (_, n) => ({ n, noise: randomBytes(60).toString('hex') }));

describe('a firehose that delivers to OpenSSH', () => {
  let stack, partner, api, otherNode, minute;
  // A zone in which it is near noon, so that no day ends during a test.
  const hoursEast = 12 - new Date().getUTCHours();
  const timezone = `Etc/GMT${hoursEast > 0 ? '-' : '+'}${Math.abs(hoursEast)}`;
  const midnightMs = Date.parse(new Date().toISOString().slice(0, 10));
  const today = `${label(midnightMs)}-${label(midnightMs + 86_400_000)}`;

  const create = (folder, file) => api.create(partner, { path: `${folder}/file.csv`, timezone, ...file });
  const folderOf = (folder) => join(partner.folder, folder);
  const flushed = async (id, folder) => {
    assert.equal((await api.flush(id)).state, 'delivered');
    return filesIn(folderOf(folder));
  };

  before(async () => {
    // No sweep comes to help: every wake-up and timer must work by itself.
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startOpenSsh()]);
    const nodes = await Promise.all([stack.serve('up'), stack.serve('api')]);
    [api, otherNode] = nodes.map(({ url }) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    // The last test looks at this window. The others run while it is open.
    const id = await api.create(partner, { path: 'minute/file.csv' }, { period: '1m' });
    const sentMs = Date.now();
    await api.send(id, EXAMPLE, { 'file-path': 'minute/test.csv' });
    minute = { id, starts: [sentMs, Date.now()].map((ms) => ms - (ms % 60_000)) };
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('writes one file per file-path, for each firehose named, and nothing for an empty window', async () => {
    const [one, other] = [await create('one'), await create('other', { separator: ',' })];
    await api.send(`${one},${other}`, EXAMPLE);
    await api.send(one, [{ a: 1 }, { b: 2 }], { 'file-path': Buffer.from('one/città/test.csv').toString('latin1') });
    assert.deepEqual(await flushed(one, 'one'), {
      [`file-${today}.csv`]: 'field1;field2;field4\nvalue;map[field3:value3];[value4]\n',
      [`città/test-${today}.csv`]: 'a;b\n1;\n;2\n',
    });
    assert.deepEqual(Object.values(await flushed(other, 'other')), [
      'field1,field2,field4\nvalue,map[field3:value3],[value4]\n',
    ]);
    assert.deepEqual(await api.flush(one), { state: 'delivered', delivered_count: 0, files: [] });
  });

  it('takes NDJSON, gzip and +json, and writes JSON files with the messages unchanged', async () => {
    const id = await create('json', { extension: 'json' });
    await api.send(id, '\uFEFF{"b": 1.10,\n "2":1e400}', { 'content-type': 'application/vnd.api+json; charset=utf-8' });
    await api.send(id, gzipSync('{"a":1}\r\n\r\n{"a":2}\r\n'), { ...NDJSON, 'content-encoding': 'gzip' });
    assert.deepEqual(await flushed(id, 'json'), {
      [`file-${today}.json`]: '[\n{"b": 1.10,\n "2":1e400},\n{"a":1},\n{"a":2}\n]\n',
    });
  });

  it('gives a large window every row once, whatever its last request brings', async () => {
    const text = 'x'.repeat(900_000);
    const rows = (end) => Array.from({ length: 10 }, (_, n) => `${n};${text}${end}\n`).join('');
    const cases = [
      { folder: 'same', last: { n: 10 }, files: [`n;text\n${rows('')}10;\n`] },
      { folder: 'field', last: { late: 1 }, files: [`n;text;late\n${rows(';')};;1\n`] },
      { folder: 'path', last: { n: 10 }, path: 'path/late.csv', files: [`n;text\n${rows('')}`, 'n\n10\n'] },
    ];
    await Promise.all(
      cases.map(async ({ folder, last, path, files }) => {
        const id = await create(folder);
        for (let n = 0; n <= 10; n++) await api.send(id, { n, text }, { 'idempotency-key': `key-${n % 10}` });
        await api.send(id, last, path && { 'file-path': path });
        const short = (file) => file.replaceAll(text, 'text');
        assert.deepEqual(Object.values(await flushed(id, folder)).map(short), files.map(short));
      }),
    );
  });

  it('gives the next free index after a flush, and beside a file that is still on the server', async () => {
    const id = await create('taken');
    mkdirSync(folderOf('taken'));
    for (const index of ['', '-1', '-2']) writeFileSync(folderOf(`taken/file-${today}${index}.csv`), 'theirs');
    for (const n of [1, 2]) await api.send(id, { n }).then(() => api.flush(id));
    const files = filesIn(folderOf('taken'));
    assert.deepEqual([files[`file-${today}-3.csv`], files[`file-${today}-4.csv`]], ['n\n1\n', 'n\n2\n']);
    assert.equal(Object.values(files).filter((text) => text === 'theirs').length, 3);
  });

  it("overwrites another's file when told to, but never a part of the same window", async () => {
    const id = await create('over', { on_conflict: 'overwrite', time_separator: '-' });
    const stem = `file-${today.replaceAll(':', '-')}`;
    mkdirSync(folderOf('over'));
    writeFileSync(folderOf(`over/${stem}.csv`), 'theirs');
    for (const n of [1, 2]) await api.send(id, { n }).then(() => api.flush(id));
    for (const text of ['old', 'new'])
      await api.send(id, text, { 'content-type': 'text/plain', 'file-path': 'over/a.txt' });
    assert.deepEqual(await flushed(id, 'over'), {
      [`${stem}.csv`]: 'n\n1\n',
      [`${stem}-1.csv`]: 'n\n2\n',
      'a.txt': 'new',
    });
  });

  it('splits between rows into numbered parts, in order', async () => {
    const id = await create('split', { max_size_mb: 1 });
    const messages = noisy(45_000);
    await api.send(id, lines(messages), NDJSON);
    const files = await flushed(id, 'split');
    assert.deepEqual(
      Object.keys(files),
      [1, 2, 3, 4, 5, 6].map((index) => `file-${today}-${index}.csv`),
    );
    assert.ok(Object.values(files).every((text) => text.length <= 1_000_000));
    const rows = Object.values(files).flatMap((text) => parse(text, { delimiter: ';', columns: true }));
    assert.deepEqual(
      rows,
      messages.map(({ n, noise }) => ({ n: String(n), noise })),
    );
  });

  it('delivers other types at once, byte for byte', async () => {
    const id = await create('docs');
    const [small, large] = [randomBytes(100), randomBytes(9_000_000)];
    await api.send(id, small, { 'content-type': 'image/png' });
    for (const body of [large, Buffer.alloc(0)])
      await api.send(id, body, { 'content-type': 'application/pdf', 'file-path': 'docs/x/report.pdf' });
    await until('the files have arrived unflushed', async () => (await api.status(id)).totals.files === 3);
    const read = (path) => readFileSync(folderOf(`docs/${path}`));
    assert.ok(read(pathsIn(folderOf('docs')).find((path) => /^[\da-f-]{36}\.png$/.test(path))).equals(small));
    assert.ok(read('x/report.pdf').equals(large));
    assert.equal(read('x/report-1.pdf').length, 0);
  });

  it('honours an Idempotency-Key across nodes and flushes', async () => {
    const id = await create('keys');
    const document = { 'idempotency-key': 'd', 'content-type': 'text/plain', 'file-path': 'keys/a.txt' };
    for (const node of [api, otherNode, api]) {
      await node.send(id, [{ n: 1 }, { n: 2 }], { 'idempotency-key': 'a' });
      await otherNode.send(id, [{ n: 1 }, { n: 2 }], { 'idempotency-key': 'a' });
      await node.send(id, 'once', document);
      await api.flush(id);
    }
    await api.send(id, { n: 3 }, { 'idempotency-key': 'b' });
    assert.deepEqual(await flushed(id, 'keys'), {
      'a.txt': 'once',
      [`file-${today}.csv`]: 'n\n1\n2\n',
      [`file-${today}-1.csv`]: 'n\n3\n',
    });
  });

  it('applies new file settings to the messages accepted after them, on every node', async () => {
    const id = await create('change');
    await otherNode.send(id, { a: 1, b: 2 });
    const file = { path: 'change/new.csv', separator: '|', timezone, schema: [{ name: 'b' }, { name: 'c' }] };
    await api.call('PUT', `/v1/configs/${id}`, firehoseDocument(partner, file));
    await otherNode.send(id, { a: 3, b: 4 });
    assert.deepEqual(await flushed(id, 'change'), {
      [`file-${today}.csv`]: 'a;b\n1;2\n',
      [`new-${today}.csv`]: 'b|c\n4|\n',
    });
    assert.deepEqual(
      (await api.status(id)).recent.flatMap((file) => file.dropped_fields ?? []),
      ['a'],
    );
  });

  it('stops intake on DELETE, and still delivers what was accepted', async () => {
    const id = await create('deleted');
    await otherNode.send(id, { n: 1 });
    assert.equal((await api.call('DELETE', `/v1/configs/${id}`)).status, 204);
    assert.equal((await otherNode.post(id, { n: 2 })).status, 404);
    assert.equal((await api.call('GET', `/v1/configs/${id}`)).status, 404);
    await until('the file has arrived', async () => (await api.status(id)).totals.files === 1);
    assert.deepEqual(Object.values(filesIn(folderOf('deleted'))), ['n\n1\n']);
  });

  it('gzips, encrypts and signs within the size limit, and then writes the done-file', async () => {
    const gpg = await startGnuPg();
    try {
      const [theirs, ours] = [await gpg.generateKey(), await gpg.generateKey()];
      const pgp = { public_key: theirs.publicKey, sign_key: ours.privateKey };
      const id = await create('pgp', { gzip: true, pgp, done_file: '.done', max_size_mb: 1 });
      const messages = noisy(20_000);
      await api.send(id, lines(messages), NDJSON);
      await api.send(id, 'for their eyes', { 'content-type': 'text/plain', 'file-path': 'pgp/note.txt' });
      const names = [`file-${today}-1.csv.gz.pgp`, `file-${today}-2.csv.gz.pgp`, 'note.txt.gz.pgp'];
      assert.deepEqual(
        Object.keys(await flushed(id, 'pgp')),
        names.flatMap((name) => [name, `${name}.done`]),
      );

      const sizes = names.map((name) => readFileSync(folderOf(`pgp/${name}`)).length);
      assert.ok(sizes[0] > 950_000 && sizes.every((size) => size <= 1_000_000), sizes.join());
      const texts = [];
      for (const name of names) {
        const [plain, status] = [join(stack.folder, `${name}.plain`), join(stack.folder, `${name}.status`)];
        await gpg.run('--status-file', status, '--output', plain, '--decrypt', folderOf(`pgp/${name}`));
        assert.match(readFileSync(status, 'utf8'), /GOODSIG/);
        texts.push(gunzipSync(readFileSync(plain)).toString());
      }
      assert.equal(texts.pop(), 'for their eyes');
      const rows = texts.flatMap((text) => parse(text, { delimiter: ';', columns: true }));
      assert.deepEqual(
        rows.map(({ noise }) => noise),
        messages.map(({ noise }) => noise),
      );
    } finally {
      await gpg.stop();
    }
  });

  it("takes a worker's messages and an input's rows, once for each key", async () => {
    const { services } = stack;
    const id = await create('inside');
    const open = async function* () {
      yield* [Buffer.from('{"b":1.50,"a":[1]}\n{"a":'), Buffer.from('null}\n')];
    };
    const rows = { key: 'file 7', label: '7-2023-01-01', columns: ['a', 'b'], open };
    const firehose = await readFirehose(services.vault, id);
    const made = await Promise.all([1, 2, 3].map(() => sendRows(services, firehose, [rows])));
    assert.deepEqual(
      made.sort((one, other) => one - other),
      [0, 0, 1],
    );
    for (const key of ['x', 'x', 'y']) await sendMessages(services, id, Buffer.from(`{"key":"${key}"}\n`), key);
    assert.deepEqual(await flushed(id, 'inside'), {
      'file-7-2023-01-01.csv': 'a;b\n[1];1.50\n;\n',
      [`file-${today}.csv`]: 'key\nx\ny\n',
    });
  });

  it("writes a partner's layout, and refuses a request that holds a value which does not fit it", async () => {
    const layout = {
      encoding: 'windows-1252',
      newline: 'crlf',
      header: false,
      quote: 'all',
      trailer: 'END;{count};{sum:total}',
    };
    const [id, other] = [await create('layout', layout), await create('layout-parquet', { extension: 'parquet' })];
    await api.send(`${other},${id}`, '{"city":"Forlì","total":12.50}');
    const refused = await api.post(`${other},${id}`, [{ city: 'Rome', total: 1 }, { city: 'Łódź' }]);
    assert.equal(refused.status, 400);
    assert.match(refused.body.message, /Message 2 .* "city" has the character U\+0141/);
    await api.send(`${other},${id}`, '{"total":0.1}');
    const bytesOf = async (firehose, folder) =>
      readFileSync(join(folderOf(folder), ...Object.keys(await flushed(firehose, folder))));
    const [csv, parquet] = await Promise.all([bytesOf(id, 'layout'), bytesOf(other, 'layout-parquet')]);
    assert.equal(csv.toString('latin1'), '"Forlì";"12.50"\r\n;"0.1"\r\nEND;2;12.60\r\n');
    assert.deepEqual((await read(parquet)).records, [
      { city: 'Forlì', total: 12.5 },
      { city: null, total: 0.1 },
    ]);
  });

  it('is operated from the command line', async () => {
    const id = await create('cli');
    const firehose = (...args) => stack.output(['firehose', ...args]);
    writeFileSync(join(stack.folder, 'orders.jsonl'), '{"n":1}\n{"n":2}\n');
    assert.match(await firehose('check', id), /SHA256:.*\nWorks: login, write, rename, delete/);
    assert.equal(await firehose('send', id, 'orders.jsonl'), 'Accepted 2 messages.\n');
    assert.equal(JSON.parse(await firehose('show', id, '--json')).window.messages, 2);
    assert.match(await firehose('flush', id), /1 +delivered .* cli\/file-.*\nDelivered 1 file/);
    assert.match(
      await firehose('resend', id, `file-${today}.csv`),
      /copy of file 1 is waiting, as file 2.\nIt will arrive as .*:00.csv\nIf .* as .*:00-resent.csv\n/,
    );
    assert.deepEqual(await flushed(id, 'cli'), {
      [`file-${today}.csv`]: 'n\n1\n2\n',
      [`file-${today}-resent.csv`]: 'n\n1\n2\n',
    });
    assert.match(await firehose('list'), new RegExp(`${id} +cli/file.csv .* ok`));
    assert.match(await firehose('show', id), /Delivered: +2 files, 4 rows/);
    const unknown = await stack.run(['firehose', 'resend', id, '99']);
    assert.deepEqual([unknown.status, /no file "99"/.test(unknown.stderr)], [2, true]);
  });

  it('says how to send a mended file without repeating what was accepted before its bad line', async () => {
    const [id, file] = [await create('mended'), join(stack.folder, 'mended.ndjson')];
    const good = lines(Array.from({ length: 9_000 }, (_, n) => ({ n, text: 'x'.repeat(1_000) })));
    writeFileSync(file, `${good}\n{"n":NaN}\n`);
    const { status, stderr } = await stack.run(['firehose', 'send', id, file]);
    assert.deepEqual([status, /NaN.* after the first [\d,]+ messages/.test(stderr)], [6, true], stderr);
    writeFileSync(file, `${good}\n{"n":9000}\n`);
    await stack.output(['firehose', 'send', id, file, ...stderr.match(/--idempotency-key [\w-]+/)[0].split(' ')]);
    const rows = parse(Object.values(await flushed(id, 'mended'))[0], { delimiter: ';', columns: true });
    assert.deepEqual(
      rows.map(({ n }) => Number(n)),
      [...Array(9_001).keys()],
    );
  });

  it('closes a 1m window by its own timer', async () => {
    const arrived = () => existsSync(folderOf('minute')) && pathsIn(folderOf('minute')).some((path) => !isHidden(path));
    await until('the window has closed', arrived, 90_000);
    const [[name, text], ...others] = Object.entries(filesIn(folderOf('minute')));
    const startMs = minute.starts.find((ms) => name === `test-${label(ms)}-${label(ms + 60_000)}.csv`);
    assert.ok(Date.now() >= startMs + 60_000, name);
    assert.deepEqual([text, others], ['field1;field2;field4\nvalue;map[field3:value3];[value4]\n', []]);
  });

  it('leaves nothing pending, and no temporary file', async () => {
    await until('nothing is pending', async () => (await stack.keys('_quayside/pending/')).length === 0);
    assert.deepEqual(pathsIn(partner.folder).filter(isHidden), []);
  });
});
