import { posix } from 'node:path';
import { LIMITS, unreadable } from '../limits.js';
import type { Zip } from '../unpack/zip.js';
import { numberStyleOf, type NumberStyle } from './number-styles.js';
import { withTags, type TagScanner } from './tag-scanner.js';

export interface Workbook {
  sheets: { name: string; isVisible: boolean; entry: string }[];
  sharedTexts: string[];
  styles: NumberStyle[];
  is1904: boolean;
  /** It asks to be calculated when it is opened, as one does that a program wrote. */
  asksCalculation: boolean;
}

type Attributes = Record<string, string>;

const isTrue = (attribute: string | undefined): boolean => attribute === '1' || attribute === 'true';

/** Reads all of a workbook but its sheets' cells. */
export async function openWorkbook(zip: Zip): Promise<Workbook> {
  const main = (await relationsOf(zip, '')).find(({ type }) => type === 'officeDocument')?.entry ?? 'xl/workbook.xml';
  if (!/workbook[^/]*\.xml$/i.test(main)) throw unreadable('it is an Office file, but not an XLSX workbook.');
  const relations = await relationsOf(zip, main);
  const workbook: Workbook = { sheets: [], sharedTexts: [], styles: [], is1904: false, asksCalculation: false };
  await eachElement(zip, main, (name, attributes) => {
    if (name === 'workbookPr') workbook.is1904 ||= isTrue(attributes.date1904);
    if (name === 'calcPr') workbook.asksCalculation ||= isTrue(attributes.fullCalcOnLoad);
    if (name !== 'sheet') return;
    const id = Object.entries(attributes).find(([attribute]) => attribute.endsWith(':id'))?.[1];
    const entry = relations.find((relation) => relation.id === id && relation.type === 'worksheet')?.entry;
    const isVisible = !/hidden/i.test(attributes.state ?? '');
    if (entry) workbook.sheets.push({ name: attributes.name ?? '', isVisible, entry });
  });
  for (const { type, entry } of relations.filter((relation) => zip.names.includes(relation.entry))) {
    if (type === 'styles') workbook.styles = await readStyles(zip, entry);
    if (type === 'sharedStrings') workbook.sharedTexts = withTags(await zip.extract(entry), readSharedTexts);
  }
  return workbook;
}

/** Control characters are stored as `_x000D_`. */
export const unescapeText = (text: string): string =>
  text.includes('_x')
    ? text.replace(/_x([\da-f]{4})_/gi, (_, code: string) => String.fromCharCode(parseInt(code, 16)))
    : text;

async function eachElement(
  zip: Zip,
  entry: string,
  visit: (name: string, attributes: Attributes, parent?: string) => void,
) {
  const parents: string[] = [];
  withTags(await zip.extract(entry), (tags) => {
    while (tags.next()) {
      if (tags.isOpening) {
        visit(tags.name, tags.attributes(), parents.at(-1));
        parents.push(tags.name);
      } else parents.pop();
    }
  });
}

async function relationsOf(zip: Zip, part: string) {
  const folder = posix.dirname(part);
  const entries = new Map(zip.names.map((name) => [name.toLowerCase(), name]));
  const list = entries.get(posix.join(folder, '_rels', `${posix.basename(part)}.rels`).toLowerCase());
  const relations: { id?: string; type: string; entry: string }[] = [];
  if (!list) return relations;
  await eachElement(zip, list, (_, { Id: id, Type: type, Target: target }) => {
    if (!type || !target) return;
    const entry = posix.resolve('/', folder, target).slice(1);
    relations.push({ id, type: posix.basename(type), entry: entries.get(entry.toLowerCase()) ?? entry });
  });
  return relations;
}

async function readStyles(zip: Zip, entry: string): Promise<NumberStyle[]> {
  const codes = new Map<string | undefined, string | undefined>();
  const ids: string[] = [];
  await eachElement(zip, entry, (name, { numFmtId, formatCode }, parent) => {
    if (name === 'numFmt' && parent === 'numFmts') codes.set(numFmtId, formatCode);
    if (name === 'xf' && parent === 'cellXfs') ids.push(numFmtId ?? '0');
  });
  return ids.map((id) => numberStyleOf(Number(id), codes.get(id)));
}

/** Reads on to the end of the element that has just opened, and joins its runs of text, without phonetic hints. */
export function richText(tags: TagScanner): string {
  const { name } = tags;
  let [text, isPhonetic] = ['', false];
  while (tags.next() && tags.name !== name) {
    if (tags.name === 'rPh') isPhonetic = tags.isOpening;
    else if (tags.name === 't' && !tags.isOpening && !isPhonetic) text += tags.text();
  }
  return text;
}

function readSharedTexts(tags: TagScanner): string[] {
  const texts: string[] = [];
  for (let bytes = 0; tags.next();) {
    if (tags.name !== 'si') continue;
    const text = richText(tags);
    bytes += text.length + 40;
    if (bytes > LIMITS.sharedTextBytes)
      throw unreadable(
        `its shared strings exceed ${LIMITS.sharedTextBytes / 1e6} MB, which is the limit. Ask the partner to send it as CSV.`,
      );
    texts.push(unescapeText(text));
  }
  return texts;
}
