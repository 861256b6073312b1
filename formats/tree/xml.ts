import type { Reader, Reading } from '../records/reading.js';
import { textChunks } from '../text-chunks.js';
import { folded } from '../values/value.js';
import { localName, noSuchRecords, onlyShallowest, pathMatcher } from './records-path.js';
import { treeRecords } from './tree-records.js';
import { declaredEncoding, parseXml } from './xml-events.js';
import { Shape, XmlRecord } from './xml-record.js';

export function xmlReader(path: string, reading: Reading): Reader {
  const declared = declaredEncoding(path);
  const chunks = () => textChunks(path, reading.settings.encoding ?? declared);
  const records = reading.recordsPath ?? guessRecords(outlineOf(chunks()), reading);
  if (records === undefined) return () => {};
  reading.detected.records = records;
  const isRecord = pathMatcher(records);
  const shape = new Shape();
  for (const list of reading.settings.lists ?? [])
    list.split('.').reduce((at, name) => at.child(name), shape).isList = true;
  const paths = [...reading.fileKey, ...reading.fileColumns.map(({ from }) => from)];
  const onPaths = new Set(paths.flatMap((dotted) => dotted.split('.').slice(0, -1).map(folded)));

  return (writer) => {
    const record = new XmlRecord(shape, onPaths, treeRecords(reading, writer), () => (reading.isStale = true));
    const outside: string[] = [];
    let matched = '';
    parseXml(chunks(), {
      open(name, attributes, line) {
        if (record.isOpen || name === matched || isRecord([...outside, name])) {
          if (!record.isOpen) matched = name;
          return record.open(name, attributes, line);
        }
        outside.push(name);
        matched = '';
      },
      text: (text, isCdata) => record.text(text, isCdata),
      close(name) {
        if (record.isOpen) return record.close(name);
        outside.pop();
        matched = '';
      },
    });
    if (writer.records + writer.errors > 0) return;
    const others = candidatesIn(outlineOf(chunks()));
    if (others.length > 0) throw noSuchRecords(records, others);
  };
}

/** The shapes of the whole document, as far as finding its records needs them. */
function outlineOf(chunks: Iterable<string>): Shape {
  const document = new Shape();
  const open = [document];
  const lastParent = new Map<Shape, number>();
  const serials = [0];
  let serial = 0;
  parseXml(chunks, {
    open(name, attributes) {
      const parent = open.at(-1)!;
      const shape = parent.child(name);
      parent.isObject = true;
      shape.isObject ||= Object.keys(attributes).length > 0;
      shape.isList ||= lastParent.get(shape) === serials.at(-1);
      lastParent.set(shape, serials.at(-1)!);
      open.push(shape);
      serials.push(++serial);
    },
    close: () => void (open.pop(), serials.pop()),
  });
  return document;
}

/** Elements with fields that repeat, or that stand in their own plural, as a lone `offer` does in `offers`. */
function candidatesIn(document: Shape): string[][] {
  const isInPlural = (path: string[]) => {
    const [parent = '', name = ''] = path.slice(-2).map((each) => folded(localName(each)));
    return [`${name}s`, `${name}es`, `${name.slice(0, -1)}ies`, `${name}list`, `arrayof${name}`].includes(parent);
  };
  return [...document.descendants()]
    .filter(([path, { isObject, isList }]) => isObject && (isList || (path.length > 1 && isInPlural(path))))
    .map(([path]) => path);
}

/** Where nothing repeats, the record is the innermost element that holds everything. An empty root has none. */
function guessRecords(document: Shape, reading: Reading): string | undefined {
  const path = onlyShallowest(candidatesIn(document));
  if (path) {
    const parent = path.slice(0, -1).reduce((at, name) => at.child(name), document);
    if (path.length > 2 && reading.fileKey.some((name) => parent.children.has(folded(name))))
      onlyShallowest([[path.slice(1, -1).join('.')], [path.slice(1).join('.')]]);
    // Only this is remembered: where nothing repeats, a later version may show more.
    return (reading.recordsPath = path.slice(1).join('.'));
  }
  for (let shape = document; ;) {
    const [only, ...others] = shape.children.values();
    if (!only) return document.children.has(folded(shape.name)) ? undefined : shape.name;
    if (shape !== document && (others.length > 0 || !only.isObject)) return shape.name;
    shape = only;
  }
}
