import assert from 'node:assert/strict';
import { gunzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { bytesOfOne } from '#dist/formats/firehose/check-messages.js';
import { FilePlan } from '#dist/formats/firehose/file-plan.js';
import { KeySet } from '#dist/formats/firehose/key-set.js';
import { contentLimitOf } from '#dist/formats/firehose/row-format.js';
import { scanMessages } from '#dist/formats/firehose/scan-messages.js';
import { decodeSegments, encodeSegment } from '#dist/formats/firehose/segment.js';
import { Spool } from '#dist/formats/firehose/spool.js';
import { writeParts } from '#dist/formats/firehose/write-parts.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const SEED = { seed: 20_230_101, numRuns: 400 };
const DEFAULTS = { extension: 'csv', separator: ';', nested: 'map', formulas: 'escape', gzip: false, limitBytes: 1e8 };

/** Takes request bodies the way of a window, and gives the files' bytes. */
async function filesOf(bodies, { drop = false, ...settings } = {}) {
  const format = { ...DEFAULTS, ...settings };
  const requests = bodies.map((body) => scanMessages(Buffer.from(body), 'json')).filter(({ count }) => count > 0);
  const segment = encodeSegment(
    requests.map(({ json, count, fields }) => ({ body: json, count, fields })),
    0,
  );
  const spool = new Spool(`${folder}/spool`);
  const plan = new FilePlan(spool, format, drop);
  for (const { body, fields } of decodeSegments(Buffer.concat(segment))) {
    plan.add(body, fields);
    await spool.took(settings.spills ? 20e6 : 0, 1);
  }
  const files = [];
  for (const section of plan.sections)
    for await (const { content } of writeParts(format, [...section.columns], spool.chunksOf(section)))
      files.push(Buffer.concat(content));
  await spool.close();
  return files;
}
const folder = scratchFolder();
const csvOf = async (bodies, settings) => (await filesOf(bodies, settings)).join('');

// A model of JSON that keeps what JSON.parse loses: the digits, the order of keys, and repeated keys.
const text = fc.oneof(
  fc.string({
    unit: fc.constantFrom('a', 'é', '😀', '"', ';', ',', '|', '\n', '\r', '\t', '\\', ' ', '=', '-', '1', '{', ']'),
  }),
  fc.string({ unit: 'binary', maxLength: 6 }).filter((value) => !/[\0\uFEFF]/.test(value)),
);
const name = fc.oneof(fc.constantFrom('a', 'b', 'c', '2', '1', '__proto__', '', 'é', '\uFF5E', '😀'), text);
const { object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc
      .constantFrom('null', 'true', 'false', '0', '-0.0', '1.10', '1E+400', '12345678901234567890123')
      .map((raw) => ({ raw })),
    text.map((value) => ({ text: value })),
    fc.array(tie('value'), { maxLength: 3 }).map((items) => ({ items })),
    tie('object'),
  ),
  object: fc.array(fc.tuple(name, tie('value')), { maxLength: 15 }).map((entries) => ({ entries })),
}));

const escaped = (value) =>
  JSON.stringify(value).replace(/[é😀]/gu, (letter) =>
    letter
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );

function jsonOf(node, space = '', quote = JSON.stringify) {
  if (node.raw) return node.raw;
  if (node.items) return `[${space}${node.items.map((item) => jsonOf(item, space, quote)).join(`${space},`)}]`;
  if (!node.entries) return quote(node.text);
  return `{${node.entries.map(([key, value]) => `${space}${quote(key)}${space}:${space}${jsonOf(value, space, quote)}${space}`).join()}}`;
}

function goOf(node) {
  if (node.raw) return node.raw === 'null' ? '<nil>' : node.raw;
  if (node.items) return `[${node.items.map(goOf).join(' ')}]`;
  if (!node.entries) return node.text;
  const sorted = [...new Map(node.entries)].sort(([one], [other]) =>
    Buffer.compare(Buffer.from(one), Buffer.from(other)),
  );
  return `map[${sorted.map(([key, value]) => `${key}:${goOf(value)}`).join(' ')}]`;
}

describe('the firehose writers', () => {
  it('write any messages so that another CSV parser reads the expected cells', async () => {
    const requests = fc.array(fc.array(object, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 4 });
    const settings = fc.record({
      separator: fc.constantFrom(';', ',', '\t', '||', '.', 'é', ' '),
      nested: fc.constantFrom('map', 'json'),
      spills: fc.boolean(),
    });
    const property = fc.asyncProperty(
      requests,
      settings,
      fc.constantFrom('', ' \r\n\t'),
      fc.constantFrom(JSON.stringify, escaped),
      async (batches, style, space, quote) => {
        const columns = [...new Set(batches.flat().flatMap(({ entries }) => entries.map(([key]) => key)))];
        fc.pre(columns.length > 0);
        const cellOf = (node = { raw: 'null' }) =>
          node.raw === 'null'
            ? ''
            : style.nested === 'json' && (node.items ?? node.entries)
              ? jsonOf(node, '', quote)
              : goOf(node);
        const rows = batches.flat().map(({ entries }) => columns.map((column) => cellOf(new Map(entries).get(column))));
        const csv = await csvOf(
          batches.map((items) => jsonOf({ items }, space, quote)),
          { ...style, formulas: 'keep' },
        );
        assert.deepEqual(parse(csv, { delimiter: style.separator, record_delimiter: '\n' }), [columns, ...rows]);
      },
    );
    await fc.assert(property, SEED);
  });

  it('never exceed the size limit, and keep every row in order', async () => {
    const message = fc.record({
      key: fc.string({ maxLength: 150 }),
      value: fc.string({ unit: 'binary-ascii', maxLength: 500, size: 'max' }),
    });
    const settings = fc.record({
      extension: fc.constantFrom('csv', 'json'),
      gzip: fc.boolean(),
      drop: fc.boolean(),
      limitBytes: fc.integer({ min: 600, max: 5_000 }),
    });
    let splits = 0;
    const property = fc.asyncProperty(
      fc.array(message, { maxLength: 60, size: 'max' }),
      settings,
      async (parts, style) => {
        const format = { ...DEFAULTS, ...style };
        const bodies = parts
          .map(({ key, value }, n) => JSON.stringify({ n, [`k${key}`]: value }))
          .filter((body) => bytesOfOne(format, Buffer.from(body)) <= contentLimitOf(format));
        const files = await filesOf(bodies, style);
        if (files.length > 1) splits++;
        for (const file of files) assert.ok(file.length <= style.limitBytes);
        const texts = files.map((file) => (style.gzip ? gunzipSync(file) : file).toString());
        const read = style.extension === 'json' ? JSON.parse : (csv) => parse(csv, { delimiter: ';', columns: true });
        assert.deepEqual(
          texts.flatMap((file) => read(file)).map(({ n }) => Number(n)),
          bodies.map((body) => JSON.parse(body).n),
        );
      },
    );
    await fc.assert(property, SEED);
    assert.ok(splits > 100);
  });

  it('accept just what JSON.parse accepts', () => {
    const edit = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom('', ...'{}[],:"\\ue0-.+ \n'.split('')));
    let refused = 0;
    const property = fc.property(object, edit, (message, [at, length, inserted]) => {
      const whole = jsonOf(message);
      const body = Buffer.from(
        whole.slice(0, at % whole.length) + inserted + whole.slice((at % whole.length) + length),
      );
      let isValid = true;
      try {
        isValid = [JSON.parse(body.toString())]
          .flat()
          .every((one) => one !== null && typeof one === 'object' && !Array.isArray(one));
      } catch {
        isValid = false;
      }
      if (isValid) return void scanMessages(body, 'json');
      refused++;
      assert.throws(() => scanMessages(body, 'json'), { type: 'BadData' });
    });
    fc.assert(property, { ...SEED, numRuns: 3_000 });
    assert.ok(refused > 500);
  });

  it('name what people write that is not JSON', () => {
    const cases = [
      ['json', '{"a":NaN}', /NaN/],
      ['json', '{"a":-Infinity}', /Infinity/],
      ['json', '{"a":1, }', /comma/],
      ['json', '[{"a":[1]},\n]', /line 2, byte 1: .*comma/],
      ['ndjson', '// orders\n{"a":1}', /comments/],
      ['ndjson', '```json\n{"a":1}', /Markdown/],
      ['ndjson', '[{"a":1}]', /array .*application\/json/],
      ['json', "{'a':1}", /double quotes/],
    ];
    for (const [format, body, message] of cases)
      assert.throws(() => scanMessages(Buffer.from(body), format), { message });
  });

  it('escape formulas, and leave numbers and phone numbers alone', async () => {
    const kept = ['-5.00', '+33100000000', '+1 (555) 010-0000', '-1e5', '-', 'a=b', '-Infinity'];
    const run = ['=1+1', '@SUM(A1)', '+cmd|x', '-2+3', '\t=1', '=A1;B1'];
    const body = JSON.stringify([...kept, ...run].map((value) => ({ '=h': value })));
    assert.deepEqual(parse(await csvOf([body]), { delimiter: ';' }).flat(), [
      "'=h",
      ...kept,
      ...run.map((value) => `'${value}`),
    ]);
  });

  it("keep to the first message's fields under drop, and to a schema", async () => {
    const bodies = ['[{},{"b":1,"a":2},{"c":3,"a":4}]', '{"d":5,"b":6}'];
    assert.equal(await csvOf(bodies, { drop: true }), 'b;a\n;\n1;2\n;4\n6;\n');
    assert.equal(await csvOf(bodies, { schema: [{ name: 'd' }] }), 'd\n""\n""\n""\n5\n');
  });

  it('start a new part past 2,000 columns', async () => {
    const messages = Array.from({ length: 2_500 }, (_, n) => ({ [`f${n}`]: n }));
    const files = (await filesOf([JSON.stringify(messages)])).map((file) => parse(file, { delimiter: ';' }));
    assert.deepEqual(
      files.map((rows) => [rows[0].length, rows.length - 1]),
      [
        [2_000, 2_000],
        [500, 500],
      ],
    );
    assert.deepEqual([files[1][0][499], files[1][500][499]], ['f2499', '2499']);
  });

  it('write short messages under many columns, which outgrow one task', async () => {
    const wide = JSON.stringify(Object.fromEntries(Array.from({ length: 2_000 }, (_, n) => [`f${n}`, 0])));
    const short = Array.from({ length: 9_000 }, (_, n) => ({ f0: n }));
    const rows = (await csvOf([wide, JSON.stringify(short)])).split('\n').slice(2, -1);
    assert.deepEqual(
      rows,
      short.map(({ f0 }) => f0 + ';'.repeat(1_999)),
    );
  });

  it('hold no more keys than are alive, however long the window', () => {
    const keys = new KeySet();
    const keyAt = (second) => ({ key: `key ${second}`, lifeMs: 600_000 });
    for (let second = 1_000; second < 100_000; second++) {
      const lateMs = (second - 300) * 1_000;
      assert.ok(keys.admit(keyAt(second), second * 1_000, lateMs));
      // A repeat that was written five minutes late.
      if (second > 2_000) assert.ok(!keys.admit(keyAt(second - 899), lateMs, lateMs));
    }
    assert.ok(keys.slots <= 4_096);
  });

  it('take in stored keys without growing meanwhile, which would take quadratic time', () => {
    const [first, second] = [new KeySet(), new KeySet()];
    for (let n = 0; n < 20_000; n++) first.admit({ key: `key ${n}`, lifeMs: 1_000 }, 1_000);
    const sizes = new Set();
    const { slotOf } = second;
    second.slotOf = (...digest) => (sizes.add(second.slots), slotOf.apply(second, digest));
    second.load(first.encode(0));
    assert.deepEqual([...sizes], [65_536]);
  });

  it('remember idempotency keys until they lapse', () => {
    const keys = Array.from({ length: 5_000 }, (_, n) => ({ key: `key ${n}`, lifeMs: n % 2 === 0 ? 10_000 : 60_000 }));
    const [first, second] = [new KeySet(), new KeySet()];
    assert.ok(keys.every((key) => first.admit(key, 1_000)));
    assert.equal(first.encode(30_000).length, first.encode(0).length / 2);
    second.load(first.encode(0));
    assert.deepEqual(
      keys.map((key) => second.admit(key, 30_000)),
      keys.map((_, n) => n % 2 === 0),
    );
  });
});
