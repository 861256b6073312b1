import assert from 'node:assert/strict';
import fc from 'fast-check';
import { bytesOfOne, safeMessageBytes, ValueCheck } from '#dist/formats/firehose/check-messages.js';
import { contentLimitOf, mayRefuse, requireFields } from '#dist/formats/firehose/row-format.js';
import { scanMessages } from '#dist/formats/firehose/scan-messages.js';
import { filesOf, formatOf, SEED } from './layout-support.js';

describe('a value that a layout cannot hold', () => {
  const column = (entry, file) => ({ ...file, schema: [{ name: 'b', ...entry }] });
  const [FIXED, XLSX, PARQUET] = ['fixed', 'xlsx', 'parquet'].map((extension) => ({ extension }));
  const cases = [
    [{ encoding: 'windows-1252' }, '"Łódź"', /has the character U\+0141, which windows-1252 cannot hold/],
    [{ encoding: 'windows-1252' }, '{"x":["\\u0081"]}', /U\+0081/],
    [{ encoding: 'latin1' }, '"€"', /U\+20AC, which iso-8859-1/],
    [{ encoding: 'us-ascii' }, '"é"', /U\+00E9, which ascii/],
    [{ encoding: 'shift_jis' }, '"¥"', /U\+00A5/],
    [{ encoding: 'utf-8' }, '"\\ud800"', /half of a surrogate pair/],
    [{ trailer: '{sum:b}' }, '"1,5"', /is text with a decimal comma.* text such as "12.50"/],
    [{ trailer: '{sum:b}', decimal: ',' }, '"12.50"', /is text with a decimal point.* 12.50, or text such as "12,50"/],
    [{ quote: 'none' }, '"a;b"', /has the separator ";"/],
    [{ quote: 'none', separator: '||' }, '"a|"', /has the separator/],
    [{ quote: 'none', separator: ',', nested: 'json' }, '[1,2]', /has the separator/],
    [{ quote: 'none' }, '"a\\rb"', /has a line end/],
    [column({ from: 'b.city' }, { encoding: 'ascii' }), '{"city":"é"}', /U\+00E9/],
    [{ trailer: '{sum:b}' }, '1e400', /is not a number/],
    [{ trailer: '{sum:b:3}' }, '1000', /longer than the 3 characters/],
    [column({ date_format: 'YYYYMMDD' }), '"2027-02-29"', /is not a date/],
    [column({ date_format: 'YYYYMMDD' }), '"10:00:00"', /is not a date/],
    [column({ date_format: 'YYYYMMDD' }), '"12027-01-01"', /is not a date/],
    [column({ width: 3 }, FIXED), '"éééé"', /has 4 characters, but its width is 3/],
    [column({ width: 3 }, FIXED), '"a\\nb"', /has a line end/],
    [column({ width: 3, scale: 2 }, FIXED), '-1', /has 4 characters/],
    [column({ width: 9, scale: 2 }, FIXED), '1.005', /more than 2 decimals/],
    [XLSX, '"a\\u0001"', /control character U\+0001/],
    [XLSX, '"\uFFFF"', /U\+FFFF/],
    [XLSX, `"${'😀'.repeat(16_384)}"`, /has 32768 characters/],
    [column({ type: 'integer' }, PARQUET), '9223372036854775808', /64 bits/],
    [column({ type: 'integer' }, PARQUET), '1.5', /not a whole number/],
    [column({ type: 'decimal', scale: 30 }, PARQUET), '123456789', /more than 8 digits before/],
    [column({ type: 'float' }, PARQUET), '9007199254740993', /a float would lose/],
    [column({ type: 'float' }, PARQUET), '1e-400', /a float would lose/],
    [column({ type: 'boolean' }, PARQUET), '1', /neither true nor false/],
    [column({ type: 'instant' }, PARQUET), '"2027-01-02T10:00:00"', /not of the type instant/],
    [column({ type: 'date' }, PARQUET), '"2027-01-02T10:00:00"', /not of the type date/],
    [column({ type: 'timestamp' }, PARQUET), '"2027-01-02T10:00:00.0000001"', /microsecond/],
  ];
  const requestOf = (lines) => scanMessages(Buffer.from(lines.join('\n')), 'ndjson');
  const tryOut = (file, lines) => new ValueCheck(formatOf(file), 'orders').require(requestOf(lines));

  it('is found in requests of any size, whatever came before', () => {
    const check = new ValueCheck(formatOf({ encoding: 'ascii' }), 'orders');
    const many = (count, lineOf) => Array.from({ length: count }, (_, n) => lineOf(n));
    for (const good of [
      [],
      many(3, () => '{"a":1}'),
      many(5_000, () => '{"a":1}'),
      many(2_001, (n) => `{"f${n}":1}`),
    ]) {
      const message = new RegExp(`^Message ${good.length + 1} for orders cannot be written: "b"`);
      check.require(requestOf(good));
      assert.throws(() => check.require(requestOf([...good, '{"b":"é"}'])), { type: 'BadData', message });
      check.require(requestOf(['{"b":1}']));
    }
  });

  it('is a request without the field that the trailer sums, unless a schema lists that', () => {
    assert.throws(() => tryOut({ trailer: '{sum:totl}' }, ['{"total":1}']), { type: 'BadData', message: /"totl"/ });
    tryOut({ trailer: '{sum:total}', schema: [{ name: 'total' }] }, ['{"a":1}']);
  });

  it('is refused at the intake and in rows, with its row and its column', async () => {
    for (const [file, value, reason] of cases) {
      const lines = ['{"a":1,"b":null}', `{"a":2,"b":${value}}`];
      const named = (row) => ({
        type: 'BadData',
        message: new RegExp(`^${row} cannot be written: "b" .*${reason.source}`),
      });
      assert.ok(mayRefuse(formatOf(file)));
      assert.throws(() => tryOut(file, lines), named('Message 2 for orders'));
      await assert.rejects(filesOf(file, ['a', 'b'], lines), named('Row 2'));
    }
  });

  it('is counted across threads', async () => {
    const lines = Array.from(
      { length: 30_000 },
      (_, n) => `{"a":"${'x'.repeat(90)}","b":"${n === 29_000 ? 'é' : 'e'}"}`,
    );
    await assert.rejects(filesOf({ encoding: 'ascii' }, ['a', 'b'], lines), {
      message: /^Row 29001 cannot be written: "b"/,
    });
  });

  it("may be a column's name, but no value that a later one replaces", async () => {
    assert.throws(() => tryOut({ encoding: 'ascii' }, ['{"é":1}']), {
      type: 'BadData',
      message: /^The header for orders .*"é"/,
    });
    await assert.rejects(filesOf({ extension: 'xlsx' }, ['\x01'], []), { type: 'BadData', message: /^The header/ });
    assert.equal(String(await filesOf({ encoding: 'ascii' }, ['a', 'b'], ['{"a":"\\ud800","a":"x"}'])), 'a;b\nx;\n');
  });

  it('blocks no file once the intake has taken it, however near the size limit', async () => {
    const layouts = [
      { encoding: 'utf-16le', trailer: '{count};{sum:n}', quote: 'all' },
      XLSX,
      PARQUET,
      { extension: 'jsonl' },
    ];
    const message = fc.tuple(fc.nat(30), fc.nat(3_000), fc.constantFrom('"', '&', 'x'));
    let refused = 0;
    const property = fc.asyncProperty(
      fc.constantFrom(...layouts),
      fc.boolean(),
      fc.array(message, { minLength: 1, maxLength: 6 }),
      async (layout, gzip, shapes) => {
        const file = { ...layout, gzip, limitBytes: 9_000 };
        const format = formatOf(file);
        const messages = shapes.map(([width, length, letter], n) => ({
          n,
          text: letter.repeat(length),
          ...Object.fromEntries(Array.from({ length: width }, (_, field) => [`${n}.${field}`, 0.5])),
        }));
        const taken = messages.filter((one) => {
          const bytes = Buffer.from(JSON.stringify(one));
          const fits = bytesOfOne(format, bytes) <= contentLimitOf(format);
          assert.ok(fits || bytes.length > safeMessageBytes(format));
          return fits;
        });
        refused += messages.length - taken.length;
        const files = await filesOf(
          file,
          [...new Set(taken.flatMap(Object.keys))],
          taken.map((one) => JSON.stringify(one)),
        );
        assert.ok(files.every(({ length }) => length <= file.limitBytes));
      },
    );
    await fc.assert(property, { ...SEED, numRuns: 60 });
    assert.ok(refused > 5);
  });
});

describe('the settings of a layout', () => {
  it('are refused if they make no sense together', () => {
    const fixed = (entry, file) => ({ extension: 'fixed', schema: [{ name: 'name', width: 3, ...entry }], ...file });
    const cases = [
      [{ extension: 'xlsx', trailer: 'END' }, /^trailer: has no effect with `extension: xlsx`/],
      [{ extension: 'jsonl', encoding: 'latin1' }, /^encoding: has no effect/],
      [{ extension: 'parquet', separator: ',' }, /^separator: has no effect/],
      [{ extension: 'json', schema: [{ name: 'a', from: 'b' }] }, /^schema.0.from: has no effect/],
      [{ schema: [{ name: 'a', width: 3 }] }, /^schema.0.width: has no effect/],
      [{ encoding: 'ebcdic', bom: true }, /^encoding: expected an encoding/],
      [{ encoding: 'windows-1252', bom: true }, /^bom: needs UTF-8/],
      [{ encoding: 'ascii', trailer: 'é' }, /^trailer: has the character U\+00E9/],
      [{ encoding: 'ascii', schema: [{ name: 'é' }] }, /^schema.0.name: has the character/],
      [{ extension: 'xlsx', schema: [{ name: '\x01' }] }, /^schema.0.name: has the control character/],
      [
        { trailer: 'END;{rows}' },
        /^trailer: expected only \{count\}, \{sum:FIELD\}, \{date:FORMAT\}, \{seq\} and \{part\}/,
      ],
      [{ preamble: '{date:yyyy}' }, /^preamble: expected a date format/],
      [{ schema: [{ name: 'a', date_format: 'HH:MM' }] }, /date_format: expected a date format/],
      [{ trailer: '{sum:b}', schema: [{ name: 'a', from: 'b' }] }, /^trailer: "b" is not the name of a column/],
      [{ trailer: '{sum:b}', new_fields: 'drop' }, /may leave "b" out/],
      [{ quote: 'none', separator: ',', decimal: ',' }, /^quote: cannot be `none`/],
      [{ quote: 'none', schema: [{ name: 'a;b' }] }, /^schema.0.name: has the separator/],
      [{ quote: 'none', schema: [{ name: 'a', value: ';' }] }, /^schema.0.value: has the separator/],
      [{ encoding: 'ascii', schema: [{ name: 'a', value: 'é' }] }, /^schema.0.value: has the character/],
      [{ schema: [{ name: 'a', value: 7 }] }, /^schema.0.value: expected text/],
      [{ schema: [{ name: 'a', value: 'D', from: 'b' }] }, /^schema.0.from: cannot be used with `value`/],
      [{ trailer: '{sum:a}', schema: [{ name: 'a', value: '1' }] }, /"a" is constant text/],
      [fixed({ value: 'long' }), /^schema.0.value: is longer than `width`/],
      [{ extension: 'fixed' }, /^schema: is required/],
      [fixed({ width: undefined }), /^schema.0.width: is required/],
      [fixed({ pad: '0', align: 'left' }), /would add zeros/],
      [fixed({ pad: '9' }), /no other digit/],
      [fixed({ date_format: 'YYYYMMDD' }), /is longer than `width`/],
      [fixed({}, { header: true }), /too long for the header/],
      [{ extension: 'parquet', schema: [{ name: 'a', type: 'decimal' }] }, /^schema.0.scale: is required/],
    ];
    for (const [file, message] of cases) assert.throws(() => formatOf(file), { type: 'BadConfiguration', message });
  });

  it("are refused if they name a field that an input's rows lack", () => {
    for (const file of [
      { trailer: '{sum:totl}' },
      { schema: [{ name: 'total', from: 'totl' }] },
      { schema: [{ name: 'totl' }] },
    ])
      assert.throws(() => requireFields(formatOf(file), ['total']), {
        type: 'BadData',
        message: /"totl", but the rows have only "total"/,
      });
    const nested = formatOf({
      schema: [
        { name: 'city', from: 'buyer.city' },
        { name: 'kind', value: 'D' },
      ],
    });
    assert.throws(() => requireFields(nested, ['city']), { type: 'BadData', message: /"buyer.city"/ });
    for (const field of ['buyer', 'buyer.city']) requireFields(nested, [field]);
    requireFields(formatOf({ schema: [{ name: 'filler', required: false }] }), ['total']);
    requireFields(formatOf({ schema: [{ name: 'added later' }] }), ['total'], { mayLackColumns: true });
  });
});
