import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { LIMITS } from '#dist/formats/limits.js';
import { feedSchema } from '#dist/jobs/sources/feed-schema.js';
import { read } from '#dist/test/support/read-file.js';

const COLUMNS = { account: { at: '3-6' }, amount: { at: '7-12', type: 'number', scale: 2 }, note: { at: '13-18' } };
const feedWith = (settings) => ({ format: 'fixed', columns: COLUMNS, ...settings });
const fixed = (content, settings) => read(content, feedWith(settings));
const reasons = ({ errors }) => errors.map(({ line, reason }) => `${line}: ${reason}`);
const [RENT, CAFE] = ['040012001250Rent  ', '040345-00005Café €'];
const RECORDS = [
  { account: '0012', amount: 12.5, note: 'Rent' },
  { account: '0345', amount: -0.05, note: 'Café €' },
];

describe('a fixed-width file', () => {
  const text = `${RENT}\r\n\r\n${CAFE}\r\n`;
  const spellings = {
    'UTF-8 with a mark': [`\uFEFF${text}`],
    'windows-1252': [Buffer.from(`${text.replace('€', '\x80')}\x1a`, 'latin1'), { encoding: 'windows-1252' }],
    'UTF-16': [Buffer.from(`\uFEFF${text}`, 'utf16le')],
    gzip: [gzipSync(text)],
    'a report with a header': [`Payments\n  Acct  CentNote\n${text}`, { header_row: 2 }],
    'a statement with other lines': [`01HEAD\n${RENT}\n05more\n${CAFE}\n07END`, { records: '^04' }],
  };
  for (const [name, [content, settings]] of Object.entries(spellings)) {
    it(`is read from ${name}`, async () => {
      const { records, errors } = await fixed(content, settings);
      assert.deepEqual({ records, errors }, { records: RECORDS, errors: [] });
    });
  }

  it('is unreadable if it is UTF-8, and its accents would be read as two characters each', () =>
    assert.rejects(fixed(text, { encoding: 'windows-1252' }), /it is UTF-8, but `encoding` is windows-1252/));

  it('takes no number without a sign that was shifted out of its column', async () => {
    const columns = { note: { at: '1-4' }, amount: { at: '5-9', type: 'number' } };
    const found = await fixed('Rent1275-\nRent 1275-\n', { columns });
    assert.deepEqual(found.records, [{ note: 'Rent', amount: -1275 }]);
    assert.match(reasons(found).join(), /^2: .*a sign follows "amount", at character 10/);
  });

  it("holds a few lines to the last file's length, and takes many as a new layout", async () => {
    const { memory } = (await fixed(`${RENT}\n`)).facts;
    const next = (content) => read(content, feedWith(), 'file.txt', memory);
    const shifted = `0${RENT}\n`;
    assert.deepEqual((await next(`${shifted}${shifted}${RENT}\n`)).records, [RECORDS[0]]);
    await assert.rejects(next(shifted), /the line has 19 characters/);
    assert.deepEqual((await next(`${RENT}.\n`.repeat(5))).errors, []);
  });

  it('gives any text back, and its line, wherever a chunk ends', async () => {
    const cell = fc.array(fc.constantFrom('a', ' ', '"', '\\', '\t', 'é', '€', '😀'), { minLength: 3, maxLength: 3 });
    const cases = fc.tuple(
      fc.array(fc.tuple(cell, cell), { minLength: 1 }),
      fc.constantFrom('\n', '\r\n', '\r'),
      fc.nat(60),
    );
    const columns = { b: { at: '5-7' }, a: { at: '2-4' }, line: { from: '$file.line' } };
    const property = fc.asyncProperty(cases, async ([pairs, lineEnd, shift]) => {
      const lines = ['-'.repeat(2 ** 18 - shift), ...pairs.flatMap((pair) => [`R${pair.flat().join('')}`, 'other'])];
      const { records } = await fixed(lines.join(lineEnd), {
        records: shift % 2 ? '^R' : '^[R]',
        trim: false,
        columns: { ...columns, r: { at: 1 } },
      });
      assert.deepEqual(
        records,
        pairs.map(([a, b], at) => ({ r: 'R', a: a.join(''), b: b.join(''), line: 2 * at + 2 })),
      );
    });
    await fc.assert(property, { seed: 16, numRuns: 40 });
  });

  it('takes no line of another layout as an empty file, unless a count proves it', async () => {
    await assert.rejects(fixed('01HEAD\n99000\n', { records: '^04', append: true }), /no line matches "\^04"/);
    await assert.rejects(fixed('01HEAD\n99000\n', { records: '^04', trailer: '99*' }), /no line matches/);
    const counted = { records: '^04', trailer: '99{count}' };
    assert.deepEqual((await fixed('01HEAD\n99000\n', counted)).records, []);
    await assert.rejects(fixed('4 other\n99001\n', counted), /counts 1 row, but the file has 0/);
  });

  it('is refused if its records have no line ends between them', () =>
    assert.rejects(fixed(RENT + RENT), /one line of 36 characters/));

  it('checks a trailer whose figures have nothing between them', async () => {
    const settings = { preamble: '01*', trailer: '99{count:3}{sum:amount:7}*' };
    const file = (trailer) => `01HEAD\n${RENT}\n${CAFE}\n${trailer}\n`;
    assert.deepEqual((await fixed(file('99002001245+0000'), settings)).records, RECORDS);
    await assert.rejects(fixed(file('990020001246'), settings), /gives 0001246 .* add up to 12.45/);
    await assert.rejects(fixed(file('990030001245'), settings), /counts 3 rows/);
  });

  it('stops a pattern that would never end', async () => {
    const { patternMs } = LIMITS;
    LIMITS.patternMs = 50;
    await assert
      .rejects(fixed(`${'0'.repeat(80)}x\n`, { records: '^(0+)+$' }), /takes too long/)
      .finally(() => (LIMITS.patternMs = patternMs));
  });
});

describe('a number in a fixed-width file', () => {
  const amounts = (cells, column) =>
    fixed(cells.map((cell) => `.${cell.padStart(30)}\n`).join(''), {
      columns: { dot: { at: 1 }, n: { at: '2-31', type: 'number', ...column } },
    });

  it('keeps every digit and its sign, however it is padded', async () => {
    const spellings = [
      (sign, digits) => sign + digits.padStart(29, '0'),
      (sign, digits) => sign + digits.padStart(29),
      (sign, digits) => digits.padStart(29, '0') + sign,
      (sign, digits) => digits.padEnd(29) + sign,
    ];
    const number = fc.tuple(fc.bigInt(0n, 10n ** 28n), fc.constantFrom('-', '+', ' '), fc.constantFrom(...spellings));
    const property = fc.asyncProperty(fc.array(number, { minLength: 1 }), fc.nat(31), async (numbers, scale) => {
      const { text } = await amounts(
        numbers.map(([units, sign, spell]) => spell(sign, String(units))),
        { scale },
      );
      const found = [...text.matchAll(/"n":(-?(?:0|[1-9]\d*))(?:\.(\d*[1-9]))?\}/g)];
      assert.deepEqual(
        found.map(([, whole, fraction = '']) => BigInt(whole + fraction.padEnd(scale, '0'))),
        numbers.map(([units, sign]) => (sign === '-' ? -units : units)),
      );
    });
    await fc.assert(property, { seed: 16, numRuns: 40 });
  });

  it('may have a decimal mark if it has no scale', async () => {
    const { records } = await amounts(['0012,50+', '-   3,5', '1.234,5 -', '']);
    assert.deepEqual(
      records.map(({ n }) => n),
      [12.5, -3.5, -1234.5, null],
    );
  });

  it('makes a bad row if it has anything but digits and a sign', async () => {
    const bad = ['12.50', '12 50', '0012D', '125{', '-12-', '-', '1e3'];
    const { errors } = await amounts(['1', ...bad], { scale: 2 });
    assert.deepEqual(
      errors.map(({ line, record }) => [line, record.n]),
      bad.map((cell, at) => [at + 2, cell]),
    );
  });

  it('is no date if it is all zeros', async () => {
    const { records } = await amounts(['00000000', '20270131'], { type: 'date' });
    assert.deepEqual(
      records.map(({ n }) => n),
      [null, '2027-01-31'],
    );
  });
});

describe('a fixed-width line of the wrong length', () => {
  it('is a bad row wherever it was cut, and its key is not trusted', async () => {
    const cuts = Array.from({ length: RENT.length - 1 }, (_, at) => RENT.slice(0, at + 1));
    const { records, errors, facts } = await fixed(`${[CAFE, ...cuts].join('\n')}\n`, { key: 'account' });
    assert.deepEqual(
      { records, lines: errors.map(({ line }) => line), unkeyed: facts.unkeyed.count },
      { records: [RECORDS[1]], lines: cuts.map((_, at) => at + 2), unkeyed: cuts.length },
    );
    assert.match(errors[9].reason, /the line has 10 characters, and "amount" ends at character 12/);
  });

  it('may end in or before an optional text, and before but never in an optional number', async () => {
    const columns = Object.fromEntries(
      Object.entries(COLUMNS).map(([name, one]) => [name, { ...one, required: false }]),
    );
    const result = await fixed('040012001250Rent\n040013001250\n040014\n04001500125\n', { columns });
    assert.deepEqual(result.records.map(Object.values), [
      ['0012', 12.5, 'Rent'],
      ['0013', 12.5, ''],
      ['0014', null, ''],
    ]);
    assert.deepEqual(reasons(result), ['4: the line has 11 characters, and "amount" ends at character 12']);
  });

  it('is a bad row if a character was added or lost before the filler', async () => {
    const lines = [RENT, RENT, RENT, RENT.replace('12', '123'), RENT.replace('12', '2')];
    assert.deepEqual(reasons(await fixed(lines.map((line) => `${line}    \n`).join(''))), [
      '4: the line has 23 characters, and most lines have 22',
      '5: the line has 21 characters, and most lines have 22',
    ]);
  });

  it('is a bad row if it was padded in bytes', async () => {
    const columns = { name: { at: '1-6' }, qty: { at: '7-9', type: 'number' } };
    const { records, errors } = await fixed('Café 123  \nThé  456  \nTea   789  \n', { columns });
    assert.deepEqual(records, [{ name: 'Tea', qty: 789 }]);
    assert.match(errors[1].reason, /padded in bytes/);
  });

  const endings = {
    'a whole line': [CAFE, false],
    'a cut line': ['04034', true],
    'a line that was cut before it matches': ['0', true],
    'a short line of another kind': ['99', false],
  };
  for (const [name, [last, isShort]] of Object.entries(endings)) {
    it(`tells of a file that ends in ${name}`, async () => {
      const { facts } = await fixed(`${RENT}\n${last}`, { records: '^04' });
      assert.deepEqual(facts.ending, { line: 2, hasLineEnd: false, isShort });
    });
  }
});

describe('the settings of a fixed-width feed', () => {
  const refused = [
    [{ columns: { a: { value: 'x' } } }, 'format', /needs `columns` with `at`/],
    [{ columns: { a: null } }, 'columns.a.at', /is missing/],
    [{ columns: { a: { at: '5-3' } } }, 'columns.a.at', /such as 3-13/],
    [{ columns: { a: { at: 0 } } }, 'columns.a.at', /The first is number 1/],
    [{ columns: { a: { at: 1, from: 'b' } } }, 'columns.a.at', /with `from` or `value`/],
    [{ columns: { a: { at: 1, scale: 2 } } }, 'columns.a.scale', /needs `type: number`/],
    [{ format: undefined }, 'columns.account.at', /needs `format: fixed`/],
    [{ separator: ';' }, 'separator', /cannot be used/],
    [{ key: 'id' }, 'key', /"id" is not in `columns`/],
    [{ trailer: '99{sum:total}' }, 'trailer', /"total" is not in `columns`/],
    [{ records: '^(04' }, 'records', /expected a regular expression/],
  ];
  for (const [settings, path, cause] of refused) {
    it(`refuse ${JSON.stringify(settings)}`, () => {
      const [issue] = feedSchema.safeParse(feedWith(settings)).error.issues;
      assert.equal(issue.path.join('.'), path);
      assert.match(issue.message, cause);
    });
  }
});
