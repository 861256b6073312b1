import { sumOf } from '../../domain/grouping.js';
import { deflated, mostGrowthOf, pieceOf, plainBytesOf, storedBytesOf, type Piece } from './gzip-pieces.js';
import type { Block, PartFile } from './part-file.js';
import type { Layout } from './row-format.js';

/** The style for a number with decimals is `whole` plus their count. */
export const STYLES = { general: 0, text: 1, date: 2, timestamp: 3, whole: 4 };
export const MOST_DECIMALS = 15;
const MOST_ROWS = 1_048_576;
/** A larger sheet would need Zip64, which some readers lack. */
const MOST_SHEET_BYTES = 2_000_000_000;
/** For the zip's own records, the small entries, and the tags around the rows. */
const FRAME_BYTES = 4_000;
const FIRST_OWN_FORMAT = 164;

const XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n';
const SCHEMAS = 'http://schemas.openxmlformats.org';
const MAIN = `xmlns="${SCHEMAS}/spreadsheetml/2006/main"`;
const RELATIONS = `${SCHEMAS}/officeDocument/2006/relationships`;
const SHEET = 'xl/worksheets/sheet1.xml';

function relations(targets: Record<string, string>): string {
  const tags = Object.entries(targets).map(
    ([type, target], index) => `<Relationship Id="rId${index + 1}" Type="${RELATIONS}/${type}" Target="${target}"/>`,
  );
  return `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${tags.join('')}</Relationships>`;
}

function contentTypes(): string {
  const tags = Object.entries({ 'xl/workbook.xml': 'sheet.main', [SHEET]: 'worksheet', 'xl/styles.xml': 'styles' }).map(
    ([path, type]) =>
      `<Override PartName="/${path}" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`,
  );
  return (
    `<Types xmlns="${SCHEMAS}/package/2006/content-types">` +
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>' +
    `<Default Extension="xml" ContentType="application/xml"/>${tags.join('')}</Types>`
  );
}

function styles(): string {
  const numbers = Array.from({ length: MOST_DECIMALS + 1 }, (_, decimals) => (0).toFixed(decimals));
  const codes = ['yyyy\\-mm\\-dd', 'yyyy\\-mm\\-dd\\ hh:mm:ss', ...numbers];
  const formats = codes.map((code, index) => `<numFmt numFmtId="${FIRST_OWN_FORMAT + index}" formatCode="${code}"/>`);
  const [general, text] = [0, 49];
  const cells = [general, text, ...codes.map((_, index) => FIRST_OWN_FORMAT + index)].map(
    (id) => `<xf numFmtId="${id}" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>`,
  );
  return (
    `<styleSheet ${MAIN}><numFmts count="${formats.length}">${formats.join('')}</numFmts>` +
    '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>' +
    '<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>' +
    '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>' +
    '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>' +
    `<cellXfs count="${cells.length}">${cells.join('')}</cellXfs>` +
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
  );
}

const smallEntries = (): Record<string, string> => ({
  '[Content_Types].xml': contentTypes(),
  '_rels/.rels': relations({ officeDocument: 'xl/workbook.xml' }),
  'xl/workbook.xml': `<workbook ${MAIN} xmlns:r="${RELATIONS}"><sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>`,
  'xl/_rels/workbook.xml.rels': relations({ worksheet: 'worksheets/sheet1.xml', styles: 'styles.xml' }),
  'xl/styles.xml': styles(),
});

const xmlPiece = (text: string): Piece => pieceOf(Buffer.from(text), true);

/** A workbook of one sheet. */
export class WorkbookPart implements PartFile {
  readonly mostFrameBytes: number;
  private readonly pieces: Piece[] = [];
  private rows = 0;
  private storedBytes = 0;
  private plainBytes = 0;

  constructor(
    private readonly layout: Layout,
    names: Buffer,
  ) {
    this.mostFrameBytes = FRAME_BYTES + names.length + mostGrowthOf(layout.limitBytes);
    if (names.length > 0) this.add({ pieces: [pieceOf(names, true)], rows: 1, sums: [] });
  }

  sizeWith({ pieces, rows }: Block): number {
    const isFull = this.rows + rows > MOST_ROWS || this.plainBytes > MOST_SHEET_BYTES;
    return isFull ? Infinity : FRAME_BYTES + this.storedBytes + storedBytesOf(pieces);
  }

  add({ pieces, rows }: Block): void {
    this.pieces.push(...pieces);
    this.rows += rows;
    this.storedBytes += storedBytesOf(pieces);
    this.plainBytes += plainBytesOf(pieces);
  }

  finish(): Uint8Array[] {
    const width = Math.max(1, this.layout.columns.length);
    // In a column of the usual width, a date shows as ####.
    const head =
      `${XML}<worksheet ${MAIN}><dimension ref="A1:${lettersOf(width)}${Math.max(1, this.rows)}"/>` +
      `<cols><col min="1" max="${width}" width="20" customWidth="1"/></cols><sheetData>`;
    return zipped([
      ...Object.entries(smallEntries()).map(([path, text]): Entry => [path, [xmlPiece(XML + text)]]),
      [SHEET, [xmlPiece(head), ...this.pieces, xmlPiece('</sheetData></worksheet>')]],
    ]);
  }
}

const lettersOf = (column: number): string =>
  column === 0 ? '' : lettersOf(Math.floor((column - 1) / 26)) + String.fromCharCode(0x41 + ((column - 1) % 26));

type Entry = [path: string, pieces: Piece[]];

const [ZIP_VERSION, DEFLATE, FIRST_OF_1980] = [20, 8, 0x21];
const short = (...values: number[]): Buffer => Buffer.from(values.flatMap((value) => [value & 0xff, value >> 8]));
const long = (...values: number[]): Buffer => short(...values.flatMap((value) => [value & 0xff_ff, value >>> 16]));

/** Zip libraries compress an entry themselves. These entries are compressed already, by several threads. */
function zipped(entries: Entry[]): Uint8Array[] {
  const body: Uint8Array[][] = [];
  const directory: Buffer[] = [];
  let offset = 0;
  for (const [path, pieces] of entries) {
    const { content, plainBytes, checksum } = deflated(pieces);
    const [name, size] = [Buffer.from(path), sumOf(content, ({ length }) => length)];
    const facts = [
      short(ZIP_VERSION, 0, DEFLATE, 0, FIRST_OF_1980),
      long(checksum, size, plainBytes),
      short(name.length, 0),
    ];
    const local = Buffer.concat([long(0x04_03_4b_50), ...facts, name]);
    body.push([local], content);
    directory.push(long(0x02_01_4b_50), short(ZIP_VERSION), ...facts, short(0, 0, 0), long(0, offset), name);
    offset += local.length + size;
  }
  const listed = Buffer.concat(directory);
  const end = [long(0x06_05_4b_50), short(0, 0, entries.length, entries.length), long(listed.length, offset), short(0)];
  return [...body.flat(), Buffer.concat([listed, ...end])];
}
