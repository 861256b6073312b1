import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as XLSX from '@e965/xlsx';
import fc from 'fast-check';
import { LIMITS } from '#dist/formats/limits.js';
import * as htmlTables from '#dist/formats/xls/html-tables.js';
import * as ods from '#dist/formats/xls/ods.js';
import * as sheetJs from '#dist/formats/xls/sheetjs.js';
import { workbookOf, zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

/** Reads in this process, which is quicker than through the converter. Gives each sheet's rows of texts. */
function cellsIn(reader, kind, content, hasNamedColumns = true) {
  const path = join(scratchFolder('workbook'), 'file');
  writeFileSync(path, content);
  return reader
    .sheetsOf({ kind, path, hasNamedColumns })
    .map(({ rows }) => rows.map(({ cells }) => Array.from(cells, (cell) => cell?.text ?? cell ?? '')));
}
const htmlCells = (...given) => cellsIn(htmlTables, 'HTML table', ...given);

const RECORDS = [
  { sku: '001', brand: 'Café €', zip: '01234', day: '2027-01-02', price: '0.3' },
  { sku: '002', brand: 'Café €', zip: '75001', day: '2027-01-03', price: '1234.5' },
];

/** A title, a merged cell, a padded number and dates of the 1904 system, after a hidden sheet. */
function catalogue(bookType) {
  const number = (v, z) => ({ t: 'n', v, z });
  const sheet = XLSX.utils.aoa_to_sheet([
    ['Catalogue'],
    [],
    Object.keys(RECORDS[0]),
    ['001', 'Café €', number(1234, '00000'), number(44927, 'dd/mm/yyyy'), 0.1 + 0.2],
    ['002', undefined, number(75001, '00000'), number(44928, 'dd/mm/yyyy'), number(1234.5, '#,##0.00')],
  ]);
  sheet['!merges'] = [XLSX.utils.decode_range('B4:B5')];
  const Sheets = {
    Old: XLSX.utils.aoa_to_sheet([
      ['sku', 'x'],
      ['9', 'y'],
    ]),
    Data: sheet,
  };
  const Workbook = { WBProps: { date1904: true }, Sheets: [{ Hidden: 1 }, { Hidden: 0 }] };
  return XLSX.write({ SheetNames: ['Old', 'Data'], Sheets, Workbook }, { type: 'buffer', bookType });
}

const text = (content, attributes = '') =>
  `<table:table-cell office:value-type="string" ${attributes}><text:p>${content}</text:p></table:table-cell>`;
const typed = (type, name, value, shown) =>
  `<table:table-cell office:value-type="${type}" office:${name}="${value}"><text:p>${shown}</text:p></table:table-cell>`;
const row = (cells, repeats = 1) =>
  `<table:table-row table:number-rows-repeated="${repeats}">${cells.join('')}<table:table-cell table:number-columns-repeated="16000"/></table:table-row>`;
const table = (rows, style = 'shown') =>
  `<table:table table:name="${style}" table:style-name="${style}">${rows.join('')}</table:table>`;
const contentOf = (...tables) => `<?xml version="1.0"?><office:document-content>
  <style:style style:name="hidden"><style:table-properties table:display="false"/></style:style>
  <office:spreadsheet>${tables.join('')}</office:spreadsheet></office:document-content>`;
const odsOf = (parts) =>
  zipOf({ mimetype: 'application/vnd.oasis.opendocument.spreadsheet', 'META-INF/manifest.xml': '<m/>', ...parts });

describe('a workbook of another kind than XLSX', () => {
  it('gives the same records as XLSX does', async () => {
    const others = (zip, day, price) => [
      typed('float', 'value', Number(zip), zip),
      typed('date', 'date-value', day, 'January'),
      typed('currency', 'value', price, '€'),
    ];
    const content = contentOf(
      table([row([text('sku'), text('x')])], 'hidden'),
      table([
        row([text('Catalogue')]),
        row([], 3),
        row(Object.keys(RECORDS[0]).map((name) => text(name))),
        row([
          text('001'),
          text('Café €', 'table:number-rows-spanned="2"'),
          ...others('01234', '2027-01-02', 0.1 + 0.2),
        ]),
        row([text('002'), '<table:covered-table-cell/>', ...others('75001', '2027-01-03', 1234.5)]),
        row([], 1_048_000),
      ]),
    );
    const html = `<html><meta charset=windows-1252><h1>Catalogue</h1><TABLE><TR><TH>${Object.keys(RECORDS[0]).join('<TH>')}
      <TR><TD>001<TD ROWSPAN=2>Caf\xe9 &euro;<TD>01234<TD>2027-01-02<TD>0.3<TR><TD>002<TD>75001<TD>2027-01-03<TD>1234.5</TABLE>`;
    const files = {
      xlsx: catalogue('xlsx'),
      xls: catalogue('biff8'),
      'Excel 2003 XML': catalogue('xlml'),
      ods: odsOf({ 'content.xml': content }),
      'HTML table': Buffer.from(html, 'latin1'),
    };
    const results = await Promise.all(Object.values(files).map((file) => read(file, {}, 'a.xls')));
    assert.deepEqual(
      results.map(({ records, facts }) => [facts.detected.format, records]),
      Object.keys(files).map((format) => [format, RECORDS]),
    );
  });

  it('is refused with a password, and beyond its size limit', async () => {
    await assert.rejects(read(odsOf({ 'encrypted-package': 'x' })), /has a password/);
    await assert.rejects(read(odsOf({ 'content.xml': '\x07\x01' })), { type: 'BadData', message: /has a password/ });
    const office = XLSX.CFB.utils.cfb_new();
    XLSX.CFB.utils.cfb_add(office, '/EncryptedPackage', Buffer.alloc(10));
    assert.throws(() => cellsIn(sheetJs, 'xls', XLSX.CFB.write(office, { type: 'buffer' })), /has a password/);
    await assert.rejects(read(Buffer.concat([catalogue('biff8')], LIMITS.xlsBytes + 1)), /more than 30 MB/);
    const repeated = contentOf(table([row([text('a', 'table:number-columns-repeated="300"')], 1e6)]));
    assert.throws(() => cellsIn(ods, 'ods', repeated), /cells hold more than 200 MB/);
  });

  it('never gives fewer rows when it is cut', () => {
    const rows = Array.from({ length: 300 }, (_, at) => [`r${at}`, at]);
    const kinds = [
      [sheetJs, 'xls', workbookOf({ Data: rows }, 'biff8')],
      [sheetJs, 'Excel 2003 XML', workbookOf({ Data: rows }, 'xlml')],
      [htmlTables, 'HTML table', workbookOf({ Data: rows }, 'html')],
      [ods, 'ods', Buffer.from(contentOf(table([row([text('a')], 100), row([text('b')], 200)])))],
    ];
    const property = fc.property(
      fc.constantFrom(...kinds),
      fc.integer({ min: 1, max: 100 }),
      ([reader, kind, whole], percent) => {
        try {
          return cellsIn(reader, kind, whole.subarray(0, (whole.length * percent) / 100))[0].length === rows.length;
        } catch (error) {
          return percent < 100 && error.type === 'BadData';
        }
      },
    );
    fc.assert(property, { seed: 16, numRuns: 60, examples: kinds.map((kind) => [kind, 100]) });
  });

  it('reads the texts, times and repeats of OpenDocument', () => {
    const cells = [
      text('<text:s/>a<text:s text:c="2"/><text:span>b</text:span> </text:p><text:p>c'),
      '<table:table-cell><office:annotation><text:p>note</text:p></office:annotation></table:table-cell>',
      typed('time', 'time-value', 'PT36H00M00.25S', '36:00'),
      typed('date', 'date-value', '2027-01-02', '02/01/27 00:00'),
      typed('float', 'value', '123456789', '01 23 45 67 89'),
      typed('float', 'value', '0.5', '0,50'),
      typed('boolean', 'boolean-value', 'true', 'VRAI'),
      text('x', 'table:number-columns-repeated="2"'),
    ];
    const expected = [' a  b \nc', '', '36:00:00.250', '2027-01-02T00:00:00', '0123456789', '0.5', 'true', 'x', 'x'];
    assert.deepEqual(cellsIn(ods, 'ods', contentOf(table([row(cells, 2)]))), [[expected, expected]]);
  });

  it('reads the skipped rows and cells, and the CDATA, of Excel 2003 XML', () => {
    const cell = (content, attributes = '') => `<Cell ${attributes}><Data ss:Type="String">${content}</Data></Cell>`;
    const xml = `<?xml version="1.0" encoding="windows-1252"?><!-- a, b --><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">
      <Worksheet ss:Name="A"><Table><Row ss:Index="2">${cell('<![CDATA[<é> &amp;]]>')}<Cell/>${cell('a&#10;b', 'ss:Index="4"')}</Row></Table></Worksheet></Workbook>`;
    assert.deepEqual(cellsIn(sheetJs, 'Excel 2003 XML', Buffer.from(xml, 'latin1')), [[['<é> &amp;', '', '', 'a\nb']]]);
  });
});

describe('an HTML table', () => {
  it('gives the text that a browser shows', () => {
    const cells = `<td title="a > b" class=it's> A <b>bold</b>\n word<br>x < y</td><td/><td colspan="2">&nbsp;</td>
      <!-- <td>no</td> --><td><script>"<td>"</script><p>c&ocirc;te &#150; &#x1F600; &amp;lt; &Omega;&yuml;</p></td>`;
    assert.deepEqual(htmlCells(`<table><tr>${cells}</tr></table>`), [
      [['A bold word\nx < y', '', '', '', 'côte – 😀 &lt; Ωÿ']],
    ]);
  });

  it('is joined with its later pages, and found inside the layout of a page', () => {
    const page = (...rows) => `<table>${rows.map((cells) => `<tr><td>${cells.join('<td>')}`).join('')}</table>`;
    const [header, one, two] = [
      ['a', 'b'],
      ['1', '2'],
      ['3', '4'],
    ];
    assert.deepEqual(htmlCells(page(header, one) + page(header, two)), [[header, one, header, two]]);
    assert.deepEqual(htmlCells(page([page(header) + page(one, two)])), [[header, one, two]]);
    assert.throws(() => htmlCells(page(header, one, ['3', page(two)])), /inside the rows of another/);
  });

  const TABLE = '<table><tr><th>Module<td>Core<tr><th>Handler<td>Static</table>';
  const pages = {
    'an error page': `<html><title>404 Not Found</title>${TABLE}`,
    'a form': `<form>${TABLE}</form>`,
    'a message': '<table><tr><td>Sorry<tr><td>Come back later</table>',
    'a page with no table': '<html><p>Hello',
  };
  for (const [name, page] of Object.entries(pages))
    it(`is not found in ${name}`, () => assert.throws(() => htmlCells(page, false), /it is a web page/));

  it('is not found in a login page, or in a file with another name', async () => {
    assert.throws(() => htmlCells(`${TABLE}<input type="password">`), /it is a web page/);
    await assert.rejects(read(TABLE, {}, 'a.csv'), /it is a web page.*set `format` to xls/);
  });
});
