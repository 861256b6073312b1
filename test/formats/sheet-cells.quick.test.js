import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';

const SHARED = new URL('../../../shared/data/workbooks/', import.meta.url);

function cellOf(cell) {
  if (typeof cell === 'string') return `<c t="str"><v>${cell}</v></c>`;
  if (typeof cell === 'number') return `<c><v>${cell}</v></c>`;
  return 'result' in cell ? `<c><f>A1</f><v>${cell.result}</v></c>` : `<c s="1"><v>${cell.styled}</v></c>`;
}

function workbook(rows, { merges = [], format = 'General', asksCalculation = true } = {}) {
  const relations = ['worksheet', 'styles'].map((type) => `<R Id="${type}" Type="x/${type}" Target="${type}.xml"/>`);
  const cells = rows.map((row) => `<row>${row.map(cellOf).join('')}</row>`).join('');
  const merged = merges.map((range) => `<mergeCell ref="${range}"/>`).join('');
  const code = format.replaceAll('"', '&quot;').replaceAll('<', '&lt;');
  return zipOf({
    'xl/workbook.xml': `<w><sheet name="A" r:id="worksheet"/><calcPr fullCalcOnLoad="${asksCalculation}"/></w>`,
    'xl/_rels/workbook.xml.rels': `<Rs>${relations.join('')}</Rs>`,
    'xl/worksheet.xml': `<w><sheetData>${cells}</sheetData>${merged}</w>`,
    'xl/styles.xml': `<s><numFmts><numFmt numFmtId="164" formatCode="${code}"/></numFmts><cellXfs><xf/><xf numFmtId="164"/></cellXfs></s>`,
  });
}
const valuesOf = async (...given) => (await read(...given)).records.map(Object.values);

describe("a workbook's formulas", () => {
  const rowsWith = (...results) => [['sku', 'total'], ...results.map((result, at) => [`A${at}`, { result }])];

  it('are refused by their column if none was ever calculated', async () => {
    for (const result of [0, ''])
      await assert.rejects(
        read(workbook(rowsWith(result, result))),
        /line 2: "total" is a formula that was never calc/,
      );
  });

  it('may come to 0', async () => {
    assert.deepEqual((await valuesOf(workbook(rowsWith(0, 6)))).flat(), ['A0', '0', 'A1', '6']);
    assert.deepEqual(await valuesOf(workbook(rowsWith(0), { asksCalculation: false })), [['A0', '0']]);
  });

  it('need no result in a column that is dropped, or in a row of totals', async () => {
    assert.deepEqual(await valuesOf(workbook(rowsWith(0)), { key: 'sku', other_columns: 'drop' }), [['A0']]);
    const withTotals = workbook([
      ['sku', 'qty'],
      ['A1', 5],
      ['Total', { result: 0 }],
    ]);
    const { records, errors } = await read(withTotals, { totals_row: 'skip' });
    assert.deepEqual({ records, errors }, { records: [{ sku: 'A1', qty: '5' }], errors: [] });
  });
});

describe("a workbook's merged cells", () => {
  it('give their value to each row, but not to a title, a header or a row with nothing else', async () => {
    const rows = [['Stock'], [], ['sku', 'brand'], [], ['A1', 'Acme'], ['A2'], [], ['A3'], ['A4']];
    const content = workbook(rows, { merges: ['B5:B8', 'A6:A7', 'A1:B2', 'A3:A4', 'B3:B4'] });
    for (const settings of [{}, { key: 'sku' }]) {
      const { records, errors } = await read(content, settings);
      assert.deepEqual(
        { rows: records.map(({ sku, brand }) => `${sku} ${brand}`), errors },
        { rows: ['A1 Acme', 'A2 Acme', 'A3 Acme', 'A4 '], errors: [] },
      );
    }
  });
});

describe("a workbook's number formats", () => {
  const shown = [
    ['0#" "##" "##" "##" "##', 123456789, '0123456789'],
    ['0#\\.##\\.##\\.##\\.##', 123456789, '0123456789'],
    ['000\\-00\\-0000', 12345678, '012345678'],
    ['[<=99999]00000;00000\\-0000', 1234, '01234'],
    ['[<=99999]00000;00000\\-0000', 12345678, '012345678'],
    ['[$-409]00000;@', 1234, '01234'],
    ['"0"#', 612345678, '0612345678'],
    ['\\0#########', 612345678, '0612345678'],
    ['#,##0', 5, '5'],
    ['00.00', 5, '5'],
    ['0" kg"', 5, '5'],
    ['00%', 1, '1'],
    ['_(* #,##0_);_(* \\(#,##0\\);_(* "-"_);_(@_)', 5, '5'],
  ];
  for (const [format, styled, text] of shown) {
    it(`give ${text} for ${styled} as ${format}`, async () =>
      assert.deepEqual(await valuesOf(workbook([['code'], [{ styled }]], { format })), [[text]]));
  }
});

(existsSync(SHARED) ? describe : describe.skip)('the workbooks of openpyxl and XlsxWriter', () => {
  const shared = (name) => read(readFileSync(new URL(name, SHARED)));

  it('are refused where the formulas were never calculated', () =>
    assert.rejects(shared('uncalculated.xlsx'), /"total" is a formula that was never calculated/));

  it('give a merged brand to both its rows', async () =>
    assert.deepEqual(
      (await shared('merged.xlsx')).records.map(({ brand }) => brand),
      ['Acme', 'Acme', 'Zeta'],
    ));

  it('keep the zero of a phone number', async () =>
    assert.deepEqual((await shared('padded.xlsx')).records[0], {
      sku: 'A1',
      zip: '01234',
      phone: '0123456789',
      barcode: '0012345678905',
    }));
});
