import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { FilePlan } from '#dist/formats/firehose/file-plan.js';
import { mayRefuse } from '#dist/formats/firehose/row-format.js';
import { read } from '#dist/test/support/read-file.js';
import {
  decimalOf,
  filesOf,
  formatOf,
  instants,
  int64,
  lineOf,
  mixedMessages,
  orNull,
  SEED,
  textOf,
  wholeNumbers,
  ZONES,
} from './layout-support.js';

const LETTERS = {
  'utf-8': ['é', '😀'],
  'utf-16le': ['é', '😀'],
  'utf-16be': ['€', '😀'],
  ascii: ['~'],
  'iso-8859-1': ['é', 'ÿ'],
  'iso-8859-15': ['€', 'œ'],
  'windows-1250': ['ł', '€'],
  // The second byte of ポ is that of a vertical bar.
  shift_jis: ['ポ', '表'],
};
const DATE_FORMAT = { ours: 'DD/MM/YYYY HH:mm:ss.SSS', luxon: 'dd/MM/yyyy HH:mm:ss.SSS' };
const FIELDS = ['id', 'text', 'price', 'at'];

const rowsOf = (letters) =>
  fc.array(
    fc.record({
      id: orNull(int64),
      text: orNull(textOf('a', ...letters)),
      price: orNull(wholeNumbers(-(10n ** 24n), 10n ** 24n)),
      at: orNull(instants),
    }),
    { maxLength: 40, size: 'max' },
  );
const linesOf = (rows) =>
  rows.map(({ id, text, price, at }) =>
    lineOf({
      id,
      text: JSON.stringify(text),
      price: price === null ? null : decimalOf(price, 2),
      at: JSON.stringify(at),
    }),
  );
const totalOf = (rows) => rows.reduce((sum, { price }) => sum + (price ?? 0n), 0n);
const shown = (at, timezone) => at && at.setZone(timezone).toFormat(DATE_FORMAT.luxon);
const common = {
  newline: fc.constantFrom('lf', 'crlf'),
  timezone: fc.constantFrom(...ZONES),
  gzip: fc.boolean(),
  limitBytes: fc.constantFrom(1_600, 1e6),
};

function textsOf(files, { gzip, encoding = 'utf-8', limitBytes }) {
  for (const file of files) assert.ok(file.length <= limitBytes);
  const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  return files.map((file) => decoder.decode(gzip ? gunzipSync(file) : file));
}
const textFor = async (file, lines, options) => (await filesOf(file, ['a', 'b'], lines, options)).join('|');

describe('a layout of text', () => {
  it('gives the bytes of 0.1.0 for its settings', async () => {
    const schema = ['deep', 'gone', 'text', 'id'].map((name) => ({ name }));
    const recorded = [
      { file: {}, hashes: ['8d4c72948b23b03d', 'e26c2e7ea796b679'] },
      {
        file: { extension: 'json' },
        hashes: ['0cfb93c817d70824', 'b20b173ac888aeef', '2565071bbae6c417', '0342622f87e6eee6'],
      },
      {
        file: { separator: '||', nested: 'json', formulas: 'keep', schema },
        hashes: ['dab4d76b351236bd', '8a09c349d2eacd02'],
      },
    ];
    for (const { file, hashes } of recorded) {
      const files = await filesOf(
        { ...file, max_size_mb: 1 },
        ['id', 'text', 'price', 'none', 'deep', 'at'],
        mixedMessages(),
      );
      assert.deepEqual(
        files.map((bytes) => hash('sha256', bytes).slice(0, 16)),
        hashes,
      );
      assert.equal(mayRefuse(formatOf(file)), false);
    }
  });

  it('gives another CSV parser every value, and each part its own header, preamble and trailer', async () => {
    const cases = fc.constantFrom(...Object.keys(LETTERS)).chain((encoding) =>
      fc.tuple(
        fc.record({
          ...common,
          encoding: fc.constant(encoding),
          bom: encoding.startsWith('utf') ? fc.boolean() : fc.constant(false),
          separator: fc.constantFrom(';', ',', '|', '\t'),
          header: fc.boolean(),
          quote: fc.constantFrom('minimal', 'all'),
          decimal: fc.constantFrom('.', ','),
        }),
        rowsOf([...LETTERS[encoding], '"', ';', ',', '|', '\n', '\r', ' ']),
      ),
    );
    let splits = 0;
    const property = fc.asyncProperty(cases, async ([file, rows]) => {
      const { separator, decimal, quote, timezone } = file;
      const schema = [
        { name: 'ID', from: 'id' },
        { name: 'text' },
        { name: 'total', from: 'price' },
        { name: 'at', date_format: DATE_FORMAT.ours },
      ];
      const [preamble, trailer] = [
        ['H', '{part}', '{count:4}'],
        ['T', '{count}', '{sum:total}'],
      ].map((cells) => cells.join(separator));
      const files = await filesOf({ ...file, schema, preamble, trailer, formulas: 'keep' }, FIELDS, linesOf(rows), {
        keepsEmpty: true,
      });
      if (files.length > 1) splits++;

      const left = [...rows];
      const money = (units) => decimalOf(units, 2).replace('.', decimal);
      for (const [index, text] of textsOf(files, file).entries()) {
        assert.equal(text.startsWith('\uFEFF'), file.bom);
        const [first, ...lines] = parse(text.slice(Number(file.bom)), {
          delimiter: separator,
          record_delimiter: file.newline === 'crlf' ? '\r\n' : '\n',
          relax_column_count: true,
          cast: (cell, { quoting }) => (cell === '' && !quoting ? null : cell),
        });
        const last = lines.pop();
        if (file.header) assert.deepEqual(lines.shift(), ['ID', 'text', 'total', 'at']);
        const own = left.splice(0, lines.length);
        const cells = ({ id, text, price, at }) => [
          id === null ? null : String(id),
          quote === 'all' ? text : text || null,
          price === null ? null : money(price),
          shown(at, timezone),
        ];
        assert.deepEqual(lines, own.map(cells));
        assert.deepEqual(first, ['H', String(index + 1), String(own.length).padStart(4, '0')]);
        assert.deepEqual(last, [
          'T',
          String(own.length),
          own.some(({ price }) => price !== null) ? money(totalOf(own)) : '0',
        ]);
      }
      assert.deepEqual({ left, hasFile: files.length > 0 }, { left: [], hasFile: true });
    });
    await fc.assert(property, SEED);
    assert.ok(splits > 10);
  });

  it('puts each value of a fixed-width file in its characters', async () => {
    const schema = [
      { name: 'id', width: 21 },
      { name: 'text', width: 8, pad: '_' },
      { name: 'price', width: 27, scale: 3, pad: 0 },
      { name: 'at', width: 24, date_format: DATE_FORMAT.ours, align: 'right' },
    ];
    const property = fc.asyncProperty(fc.record(common), rowsOf(['é', '😀', '"', '=']), async (file, rows) => {
      const files = await filesOf(
        { ...file, extension: 'fixed', schema, trailer: '9{count:3}{sum:price:30}' },
        FIELDS,
        linesOf(rows),
      );
      const left = [...rows];
      for (const text of textsOf(files, file)) {
        const lines = text.split(file.newline === 'crlf' ? '\r\n' : '\n').slice(0, -1);
        const trailer = lines.pop();
        const own = left.splice(0, lines.length);
        const number = (digits) => (digits.trim() === '' ? null : BigInt(digits));
        const cellsOf = (line) => {
          const [, id, word, price, at] = /^( *-?\d*(?<=^.{21}))(.{8})( {27}|[-\d]\d{26}) (.{23})$/u.exec(line);
          return [number(id), word.replace(/[_ ]+$/, ''), number(price), at.trim() || null];
        };
        assert.deepEqual(
          lines.map(cellsOf),
          own.map(({ id, text, price, at }) => [id, text ?? '', price && price * 10n, shown(at, file.timezone)]),
        );
        assert.deepEqual(
          [trailer.length, Number(trailer.slice(1, 4)), BigInt(trailer.slice(4))],
          [34, own.length, totalOf(own) * 10n],
        );
      }
      assert.deepEqual(left, []);
    });
    await fc.assert(property, SEED);
  });

  it('writes JSON Lines whole, or with the fields of a schema', async () => {
    const lines = [
      '{ "b": [1.10,\t{"x": "a b"}], "a": 12345678901234567890 }',
      '{"a":null,"c":"2027-10-31T00:30:00Z","b":""}',
    ];
    assert.equal(
      await textFor({ extension: 'jsonl', trailer: '{"rows":{count},"sum":{sum:a}}' }, lines),
      `{"b":[1.10,{"x":"a b"}],"a":12345678901234567890}\n${lines[1]}\n{"rows":2,"sum":12345678901234567890}\n`,
    );
    const schema = [
      { name: 'B', from: 'b' },
      { name: 'day', from: 'c', date_format: 'YYMMDD' },
      { name: 'time', from: 'c', date_format: 'HHmm' },
    ];
    assert.equal(
      await textFor({ extension: 'jsonl', newline: 'crlf', timezone: 'Europe/Rome', schema }, lines),
      '{"B":[1.10,{"x":"a b"}],"day":null,"time":null}\r\n{"B":"","day":"271031","time":"0230"}\r\n',
    );
  });

  it('writes control lines that a feed accepts', async () => {
    const lines = ['{"a":"x","b":1000.10}', '{"a":"y","b":-2e-2}', '{"a":"z","b":null}'];
    const framed = { preamble: 'H{count:6}', trailer: 'END,{count},{sum:b}' };
    const [csv] = await filesOf({ ...framed, separator: ',', decimal: ',', encoding: 'utf-16' }, ['a', 'b'], lines);
    assert.equal((await read(csv, { ...framed, decimal: ',' })).records.length, 3);

    const trailer = '99{count:4}{sum:b:9}';
    const schema = [
      { name: 'a', width: 2 },
      { name: 'b', width: 8, scale: 2, pad: '0' },
    ];
    const [fixed] = await filesOf({ extension: 'fixed', schema, trailer }, [], lines);
    const columns = { a: { at: '1-2' }, b: { at: '3-10', type: 'number', scale: 2 } };
    const { records } = await read(fixed, { format: 'fixed', columns, trailer });
    assert.deepEqual(
      records.map(({ b }) => b),
      [1000.1, -0.02, null],
    );
  });

  it('starts a new part before a count or a sum outgrows its width', async () => {
    const lines = Array.from({ length: 250 }, (_, n) => `{"a":${n < 200 ? 1 : 400 + n}}`);
    const files = await filesOf({ header: false, trailer: '{count:2}{sum:a:3}' }, ['a'], lines);
    const parts = files.map((file) => file.toString().trim().split('\n'));
    for (const part of parts) {
      const trailer = part.pop();
      assert.equal(
        trailer,
        String(part.length).padStart(2, '0') + String(part.reduce((sum, a) => sum + Number(a), 0)).padStart(3, '0'),
      );
    }
    assert.deepEqual(
      parts.flat().map((a) => `{"a":${a}}`),
      lines,
    );
  });

  it('fills columns from nested fields and from constants', async () => {
    const schema = [
      { name: 'kind', value: 'D' },
      { name: 'city', from: 'buyer.city' },
      { name: 'qty', from: 'items.1.qty' },
      { name: 'own', from: 'kind' },
      { name: 'filler', value: null },
    ];
    const lines = [
      '{"kind":"x","buyer":{"cit":0,"in":{"city":0},"city":"a","cityx":0},"items":[{"qty":9}, { "qty" : 1.5 }]}',
      '{"buyer.city":"top","buyer":{"city":"b"},"items":[{"qty":9}],"filler":1}',
      '{"buyer":{"city":"c","\\u0063ity":"d"},"items":{"1":{"qty":2}}}',
      '{"buyer":"city","items":null}',
    ];
    const written = async (file) => String(await filesOf({ schema, ...file }, [], lines));
    assert.equal(
      await written({ trailer: '{sum:qty}' }),
      'kind;city;qty;own;filler\nD;a;1.5;x;\nD;top;;;\nD;d;2;;\nD;;;;\n3.5\n',
    );
    assert.equal(
      await written({ extension: 'fixed', schema: schema.map((entry) => ({ ...entry, width: 3 })) }),
      'D  a  1.5x     \nD  top         \nD  d    2      \nD              \n',
    );
    assert.match(
      await written({ extension: 'jsonl' }),
      /^\{"kind":"D","city":"a","qty":1.5,"own":"x","filler":null\}\n/,
    );

    assert.equal(await written({ schema: [{ name: 'buyer.city' }] }), 'buyer.city\n""\ntop\n""\n""\n');

    const plan = new FilePlan({ add() {} }, formatOf({ schema }), false);
    plan.add(Buffer.from(lines[1]), ['buyer.city', 'buyer', 'items', 'filler']);
    assert.deepEqual([...plan.droppedFields], ['filler']);
  });

  it('quotes nothing with `quote: none`', async () => {
    const file = { quote: 'none', separator: '||' };
    assert.equal(String(await filesOf(file, ['a', 'b'], ['{"a":"5\\" x|y","b":"\\""}'])), 'a||b\n5" x|y||"\n');
    assert.equal(String(await filesOf(file, ['a'], ['{"a":""}'])), 'a\n\n');
  });

  it("gives a sum the decimals of its column's type", async () => {
    const options = { keepsEmpty: true, types: [{ kind: 'decimal', precision: 9, scale: 2 }] };
    const file = { header: false, decimal: ',', trailer: 'END;{count};{sum:b}' };
    assert.equal(String(await filesOf(file, ['b'], [], options)), 'END;0;0,00\n');
    assert.equal(String(await filesOf(file, ['b'], ['{"b":5}'], options)), '5\nEND;1;5,00\n');
    await assert.rejects(filesOf({ trailer: '{sum:b:5}' }, ['b'], ['{"b":123}'], options), /longer than the 5/);
  });

  it('makes a file with no rows only when asked', async () => {
    const file = { preamble: 'H{date:YYYYMMDD}-{part:3}', trailer: 'END;{count};{sum:b}', timezone: 'Asia/Tokyo' };
    const options = { keepsEmpty: true, dateMs: Date.UTC(2027, 0, 1, 20) };
    assert.deepEqual(await filesOf(file, ['a', 'b'], []), []);
    assert.equal(await textFor(file, [], options), 'H20270102-001\na;b\nEND;0;0\n');
    assert.equal(String(await filesOf(file, [], [], options)), 'H20270102-001\nEND;0;0\n');
    assert.deepEqual(JSON.parse(await textFor({ extension: 'json' }, [], options)), []);
  });
});
