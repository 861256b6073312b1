import assert from 'node:assert/strict';
import { readFeed } from './sql-support.js';

const NUMBER = { type: 'number' };
const PRODUCTS = 'sku,price,city\n007,19.99,Lyon\nTEST1,1,Graz\n010,0.1,\n011,,Lyon\n';
const onProducts = (sql, settings, options) =>
  readFeed(PRODUCTS, { columns: { price: NUMBER }, sql, ...settings }, options);
const lines = (...records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** Gives whole numbers below a limit, the same ones for the same seed. */
function randomFrom(seed) {
  return (limit) => Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
}

describe("a feed's sql", () => {
  it('filters and derives, and keeps zeros, lines and order', async () => {
    const read = await onProducts("select *, price * 1.2 as gross from records where sku not like 'TEST%'; -- VAT");
    assert.deepEqual(read.json, [
      '{"sku":"007","price":19.99,"city":"Lyon","gross":23.988}',
      '{"sku":"010","price":0.1,"city":"","gross":0.12}',
      '{"sku":"011","price":null,"city":"Lyon","gross":null}',
    ]);
    assert.deepEqual(read.lines, [2, 4, 5]);
    assert.deepEqual(read.memory.types, { sku: 'text', price: 'number', city: 'text', gross: 'number' });
  });

  const queries = {
    'select sku as id, r.city from records r limit 1': [[2], { id: '007', city: 'Lyon' }],
    'select * exclude (price) replace (upper(city) as city) rename (sku as id) from records limit 1': [
      [2],
      { id: '007', city: 'LYON' },
    ],
    'with a as (select *, price * 2 as twice from records) select * exclude (price) from a where twice > 2': [
      [2],
      { sku: '007', city: 'Lyon', twice: 39.98 },
    ],
    'select city as sku, sku as city from (from records) limit 1': [[2], { sku: 'Lyon', city: '007' }],
    'select * from records order by 3 desc': [[2, 5, 3, 4], { sku: '007', price: 19.99, city: 'Lyon' }],
    'select city, list(sku) as skus, sum(price) as total from records group by all': [
      [2, 3, 4],
      { city: 'Lyon', skus: ['007', '011'], total: 19.99 },
    ],
    'select sku, count(*) over (partition by city) as n from records': [[2, 3, 4, 5], { sku: '007', n: 2 }],
    "select sku, land from records left join (values ('Graz', 'AT')) c(city, land) using (city)": [
      [2, 3, 4, 5],
      { sku: '007', land: null },
    ],
    'select r as product from records r limit 1': [[1], { product: { sku: '007', price: 19.99, city: 'Lyon' } }],
    "select columns('sku|city') || '!' from records limit 1": [[1], { sku: '007!', city: 'Lyon!' }],
    'select * from records order by all limit 1': [[2], { sku: '007', price: 19.99, city: 'Lyon' }],
    'select price as p from records where p > 5': [[2], { p: 19.99 }],
    'select count(*) as n from records': [[1], { n: 4 }],
    "select distinct city from records where city like 'L%'": [[1], { city: 'Lyon' }],
    "select sku from records where city = 'Graz' union all select 'x'": [[1, 2], { sku: 'TEST1' }],
    "select sku, b.* exclude (sku, price) from records join records b using (sku) where sku = '007'": [
      [2],
      { sku: '007', city: 'Lyon' },
    ],
    "select * from records, unnest(string_split(city, 'o')) limit 2": [
      [2, 2],
      { sku: '007', price: 19.99, city: 'Lyon', unnest: 'Ly' },
    ],
    "select sku, p from records left join unnest(string_split(city, 'o')) p on true limit 2": [
      [2, 2],
      { sku: '007', p: 'Ly' },
    ],
    'select t from records, unnest([sku]) t(p) limit 1': [[1], { t: { p: '007' } }],
    'select price from (select *, sku as price from records) limit 1': [[2], { price: 19.99 }],
  };
  for (const [sql, [expected, first]] of Object.entries(queries)) {
    it(`runs ${sql}`, async () => {
      const read = await onProducts(sql);
      assert.deepEqual({ lines: read.lines, first: read.json[0] }, { lines: expected, first: JSON.stringify(first) });
    });
  }

  it('writes computed values as a reader would', async () => {
    const { json, memory } = await onProducts(
      `select 0.3 / 3 as third, map {'a': 0.1::float} as map, [1e21, 1.50] as list, {'at': timestamp '2027-01-02 03:04:05.5'} as nested,
         timestamptz '2027-01-02 03:00+02' as instant, date '2027-01-02' as day, price > 1 as dear, null as nothing,
         json_object('p', price) as api, chr(31) || '"é' as text from records limit 1`,
    );
    assert.deepEqual(json, [
      '{"third":0.1,"map":{"a":0.1},"list":[1000000000000000000000,1.5],"nested":{"at":"2027-01-02T03:04:05.5"},' +
        '"instant":"2027-01-02T01:00:00Z","day":"2027-01-02","dear":true,"nothing":null,"api":{"p":19.99},"text":"\\u001f\\"é"}',
    ]);
    const { third, day, dear, nothing, api } = memory.types;
    assert.deepEqual(
      { third, day, dear, nothing, api },
      { third: 'number', day: 'date', dear: 'boolean', nothing: undefined, api: 'text' },
    );
  });

  it('gives typed columns and facts about the file their types', async () => {
    const columns = { at: { type: 'date' }, ok: { type: 'boolean' }, sent: { from: '$file.date', type: 'date' } };
    const sql = 'select "at" + interval 1 hour as later, not ok as bad, sent + 1 as due from records';
    const { rows } = await readFeed('at,ok\n2027-01-01T00:30+02:00,oui\n', { columns, sql });
    assert.deepEqual(rows, [{ later: '2026-12-31T23:30:00Z', bad: false, due: '2027-01-03' }]);
  });

  describe('and exact values', () => {
    it('changes no byte and no fingerprint with select *, on random records', async () => {
      for (let seed = 1; seed <= 4; seed++) {
        const random = randomFrom(seed);
        const pick = (choices) => choices[random(choices.length)];
        const names = ['a', 'A', '', 'b c', 'row', 'rowid', 'é"\'', '7', '__proto__', 'x.y'];
        const scalars = [
          'null',
          'true',
          '""',
          '"007"',
          '"\\u0000\\t\\\\😀"',
          '1.50',
          '-0',
          '1E400',
          `0.${'123'.repeat(20)}`,
        ];
        const members = (depth) =>
          [...new Set(Array.from({ length: random(5) }, () => pick(names)))].map(
            (name) => `${JSON.stringify(name)}:${value(depth)}`,
          );
        const value = (depth) =>
          depth > 1 || random(3) > 0
            ? pick(scalars)
            : pick([`[${value(depth + 1)}]`, '[]', `{${members(depth + 1).join()}}`]);
        const records = Array.from({ length: 40 }, (_, id) => `{${[...members(0), `"id":${id}`].join()}}`);
        const settings = { format: 'jsonl', ignore: 'b c', ...(seed % 2 && { key: 'id' }) };
        const plain = await readFeed(records.join('\n'), settings);
        const queried = await readFeed(
          records.join('\n'),
          { ...settings, sql: 'select * from records' },
          { after: plain },
        );
        const again = await readFeed(records.join('\n'), settings, { after: plain });
        assert.deepEqual([queried.text, queried.index], [again.text, again.index], `seed ${seed}`);
      }
    });

    it('writes and indexes added columns as a reader would, on random rows', async () => {
      for (let seed = 1; seed <= 4; seed++) {
        const random = randomFrom(seed);
        const pick = (...choices) => choices[random(choices.length)];
        const rows = Array.from({ length: 300 }, (_, id) => ({
          id: `${pick('', '0', 'é', ' ')}${id}`,
          n: pick(null, 0, -0.5, 100, random(1e6) / 1000),
          t: pick(null, '', '1.50', 'null', 'a"b', 'é\t'),
        }));
        const settings = { format: 'jsonl', ...(seed % 2 && { key: 'id' }), ...(seed > 2 && { ignore: ['n', 'u'] }) };
        const sql = "select *, n * 1.00 as m, t || '' as u, n > 0 as up from records";
        const queried = await readFeed(lines(...rows), { ...settings, sql });
        const added = rows.map((row) => ({ ...row, m: row.n, u: row.t, up: row.n === null ? null : row.n > 0 }));
        const plain = await readFeed(lines(...added), settings);
        assert.deepEqual([queried.text, queried.index], [plain.text, plain.index], `seed ${seed}`);
      }
    });

    it('changes nothing in a table with select *', async () => {
      const table = 'id,,at,n\n01,x,2027-01-01T00:30+02:00,1.50\n02,,2027-01-02,\n';
      const settings = { key: ['id', 'at'], columns: { at: { type: 'date' }, n: NUMBER, f: { from: '$file.name' } } };
      const [plain, queried] = [
        await readFeed(table, settings),
        await readFeed(table, { ...settings, sql: 'from records' }),
      ];
      for (const fact of ['text', 'index', 'fileFields', 'unfilled', 'ending'])
        assert.deepEqual(queried[fact], plain[fact]);
      assert.deepEqual(queried.memory.names, plain.memory.names);
    });

    it('keeps every digit through DuckDB, and multiplies exactly, on random numbers', async () => {
      for (const seed of [1, 4, 6]) {
        const random = randomFrom(seed);
        const digits = (most) => Array.from({ length: 1 + random(most) }, () => 1 + random(9)).join('');
        const numbers = Array.from(
          { length: 200 },
          () => `${random(2) ? '-' : ''}${digits(3 * seed)}.${digits(3 * seed)}`,
        );
        const sql =
          'select n, [n] as list, n * 10 - n * 9 as same from records union all select null, null, null where false';
        const { json } = await readFeed(`n\n${numbers.join('\n')}\n`, { decimal: '.', columns: { n: NUMBER }, sql });
        assert.deepEqual(
          json,
          numbers.map((n) => `{"n":${n},"list":[${n}],"same":${n}}`),
          `seed ${seed}`,
        );
      }
    });

    it('refuses to unite two types by rounding, unless the query asks for it', async () => {
      const [big, small] = ['9'.repeat(25), `-0.${'1'.repeat(20)}`];
      const read = (sql) => readFeed(`a,b\n${big},${small}\n`, { columns: { a: NUMBER, b: NUMBER }, sql });
      await assert.rejects(read('select a from records union all select b from records'), /from 20 decimals to 13/);
      assert.deepEqual((await read('select *, b + 0 as c, [b] as d, b::decimal(38, 2) as e from records')).json, [
        `{"a":${big},"b":${small},"c":${small},"d":[${small}],"e":-0.11}`,
      ]);
    });

    it('passes a number of any length, and refuses to compute with it', async () => {
      const [huge, tiny] = ['9'.repeat(30), `0.${'1'.repeat(30)}`];
      const read = (sql) => readFeed(`id,n\na,${huge}\nb,${tiny}\n`, { columns: { n: NUMBER }, sql });
      assert.deepEqual((await read('select n as m from records')).json, [`{"m":${huge}}`, `{"m":${tiny}}`]);
      for (const sql of ['select n + 0 as n from records', 'select distinct * from records'])
        await assert.rejects(read(sql), {
          type: 'BadData',
          message: /"n" has numbers with more digits than DuckDB can hold/,
        });
    });
  });

  describe('and the types of two files', () => {
    it('gives no records for a file with no rows, and remembers the fields', async () => {
      const sql = 'select sku, price * 2 as twice from records';
      const first = await onProducts(sql);
      for (const [content, deletes] of [
        ['sku,price,city\n', true],
        ['', false],
      ]) {
        const { rows, memory } = await readFeed(
          content,
          { columns: { price: NUMBER }, sql, deletes },
          { after: first },
        );
        assert.deepEqual([rows, memory.names, memory.types], [[], ['sku', 'twice'], first.memory.types]);
      }
    });

    it('keeps the type of a field that is null or missing in the next file', async () => {
      const settings = { format: 'jsonl', sql: 'select typeof(n) as n, typeof(o) as o from records' };
      const first = await readFeed(lines({ n: 1.25, o: { tags: ['a'] } }), settings);
      assert.deepEqual(first.rows, [{ n: 'DECIMAL(18,2)', o: 'STRUCT(tags VARCHAR[])' }]);
      for (const record of [{ n: null }, { n: 3, o: { tags: [] } }])
        assert.deepEqual((await readFeed(lines(record), settings, { after: first })).rows, first.rows);
    });

    it('reads a field with both numbers and text as text', async () => {
      const sql = "select id, upper(id) as big from records where id not like 'T%'";
      const { rows } = await readFeed(lines({ id: 7 }, { id: 'T1' }, { id: 'a' }), { format: 'jsonl', sql });
      assert.deepEqual(rows, [
        { id: 7, big: '7' },
        { id: 'a', big: 'A' },
      ]);
    });

    const orders = (...each) =>
      `<orders>\n${each.map((inner, id) => `<order id="0${id}">${inner}</order>\n`).join('')}</orders>`;
    const line = (sku) => `<line><sku>${sku}</sku></line>`;

    it("unnests XML rows with their parent's fields, whether they are many, one or none", async () => {
      const sql = 'select "@id" as id, l.sku from records, unnest(lines.line) as t(l)';
      const read = (after, ...each) =>
        readFeed(orders(...each.map((inner) => `<lines>${inner}</lines>`)), { key: ['id', 'sku'], sql }, { after });
      const many = await read(undefined, line('b') + line('a'), '', line('c'));
      assert.deepEqual(many.rows, [
        { id: '00', sku: 'b' },
        { id: '00', sku: 'a' },
        { id: '02', sku: 'c' },
      ]);
      assert.deepEqual(many.lines, [2, 2, 4]);
      for (const after of [undefined, many]) {
        assert.deepEqual((await read(after, line('a'))).rows, [{ id: '00', sku: 'a' }]);
        assert.deepEqual((await read(after, '')).rows, []);
      }
    });

    it('reads an XML element alike, with or without attributes', async () => {
      const [plain, marked] = [orders('<pay>5</pay>'), orders('<pay unit="EUR">5</pay>')];
      const parts = { sql: 'select pay."#text" as pay, pay."@Unit" as unit from records' };
      assert.deepEqual((await readFeed(plain, parts)).rows, [{ pay: '5', unit: null }]);
      assert.deepEqual((await readFeed(marked, parts)).rows, [{ pay: '5', unit: 'EUR' }]);
      const text = { sql: "select pay || '!' as pay from records" };
      assert.deepEqual((await readFeed(marked, text, { after: await readFeed(plain, text) })).rows, [{ pay: '5!' }]);
    });
  });

  describe('and bad rows', () => {
    const withBadRow = (sql, key) =>
      readFeed('sku,price\nA,1\nB,x\nC,3\nB,4\n', { columns: { price: NUMBER }, key, sql });

    for (const [sql, key] of [
      ['select *, price * 2 as twice from records', 'sku'],
      ['with a as (select sku as id from records) select * from a', 'id'],
      ['select r.sku from records r, unnest([1])', 'sku'],
    ]) {
      it(`knows a bad row's key in ${sql}`, async () => {
        const { badKeys, unkeyed, errors } = await withBadRow(sql, key);
        assert.deepEqual({ badKeys, unkeyed, errors }, { badKeys: ['B'], unkeyed: undefined, errors: 1 });
      });
    }

    for (const [sql, key] of [
      ['select lower(sku) as sku from records', 'sku'],
      ['select * replace (lower(sku) as sku) from records', 'sku'],
      ['select lower(sku) as k, k as id from records', 'id'],
      ['select *, {id: lower(sku)} as o from records', 'o.id'],
      ['select * from records, unnest([1, 2]) t(n)', ['sku', 'n']],
    ]) {
      it(`withholds deletions in ${String(sql)}`, async () => {
        const { badKeys, unkeyed } = await withBadRow(sql, key);
        assert.deepEqual({ badKeys, unkeyed }, { badKeys: [], unkeyed: { count: 1, line: 3 } });
      });
    }

    it('loads no group that lacks one of its rows', async () => {
      const { rows, badRows } = await withBadRow('select sku, sum(price) as total from records group by sku', 'sku');
      assert.deepEqual(rows, [
        { sku: 'A', total: 1 },
        { sku: 'C', total: 3 },
      ]);
      assert.deepEqual(badRows[1], [5, '`sql` groups this row with a bad row, so the group is incomplete']);
    });

    it('lets the query drop a row that has no key', async () => {
      const read = (sql) => readFeed('sku,n\nA,1\n,2\n', { key: 'sku', sql });
      assert.deepEqual((await read("from records where sku <> ''")).badRows, []);
      assert.deepEqual((await read('from records')).badRows, [[3, 'the key ("sku") has no value']]);
    });

    it('takes a row with an empty key as bad', async () => {
      const { records, badRows, unkeyed } = await onProducts('select upper(city) as town from records', {
        key: 'town',
      });
      assert.deepEqual(
        { records, badRows, unkeyed },
        { records: 3, badRows: [[4, 'the key ("town") has no value']], unkeyed: { count: 1, line: 4 } },
      );
    });
  });

  describe('and the guards', () => {
    it('tells a column that the file lost from one that the query dropped', async () => {
      const first = await onProducts('select *, 1 as one from records');
      const { memory, fileFields } = await readFeed(
        'sku,price\n1,2\n',
        { key: 'sku', sql: 'from records' },
        { after: first },
      );
      assert.deepEqual(
        [memory.absent, fileFields],
        [
          ['city', 'one'],
          ['sku', 'price', 'one'],
        ],
      );
    });

    it('names the fields that are empty because the file lost what they are made of', async () => {
      const settings = { format: 'jsonl', sql: 'select id, n as m, n * 2 as twice, upper(id) as big from records' };
      const first = await readFeed(lines({ id: 'a', n: 1 }), settings);
      assert.deepEqual((await readFeed(lines({ id: 'a', n: null }), settings, { after: first })).unfilled, []);
      assert.deepEqual((await readFeed(lines({ id: 'a' }), settings, { after: first })).unfilled, ['m', 'twice']);
    });

    it("says when no record shows the file's last row", async () => {
      const isHidden = async (sql) => (await onProducts(sql)).ending.isHidden;
      assert.equal(await isHidden("from records where city = 'Lyon'"), undefined);
      assert.equal(await isHidden("from records where city = 'Graz'"), true);
      assert.equal(await isHidden('select city, sum(price) as total from records group by city'), true);
    });
  });

  const failures = {
    'select cost from records':
      /^file.txt: `sql` failed: .*"cost" not found.* The fields of the records are "sku", "price", "city"/,
    'select sku * 2 as n from records': /A field is text unless `columns` gives it a `type`/,
    'select sku::int as n from records': /`sql` failed: Could not convert string 'TEST1' to INT32[^\n]*$/,
    "select if(price > 5, error('too dear'), 1) as n from records": /`sql` failed: too dear\.$/,
    'select *, 1 as City from records': /gives two columns the name "City"/,
    "select 'nan'::double as n from records": /line 2: `sql` gives "n" a number that is infinite or NaN/,
    'select user from records': /the records have no field "user"/,
    'select random() from records': /uses random/,
  };
  for (const [sql, message] of Object.entries(failures))
    it(`makes the file unreadable with ${sql}`, () => assert.rejects(onProducts(sql), { type: 'BadData', message }));

  it('makes the file unreadable if the result has no key', async () => {
    await assert.rejects(
      onProducts('select city from records', { key: 'sku' }),
      /`key` names "sku", which `sql` does not give/,
    );
    await assert.rejects(onProducts("select '' as id from records", { key: 'id' }), /no row of `sql` can be read/);
  });
});
