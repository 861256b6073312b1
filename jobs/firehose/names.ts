import { faultOfBraces, fillPath, hasBraces, hasNumber, withBracesClosed, type PathValues } from './path-template.js';
import type { FileSettings } from './schema.js';

/** A file's path is `base + tag + ('-' + index) + extension`. The index is settled at delivery. */
export interface FileName {
  base: string;
  tag: string;
  extension: string;
  /** The setting that `base` came from, if any. A retry reads that setting again. */
  follows?: 'path' | 'folder';
  /** The file may appear before older files with the same `base`. The file of a window may not. */
  standsAlone?: true;
  /** What `base` was made from, so that a retry can make it from another `file.path`. */
  values?: PathValues & { label?: string; format?: string };
  /** Only for a resend's copy: the index that the original got, and how many copies there are with this one. */
  copy?: { index: number; count: number };
  /** Only until `finishNames`: `base` is this template, filled in, and then `rest`. */
  template?: { text: string; timezone: string; rest: string };
}

const LONGEST_PATH_BYTES = 1_000;
/** Leaves room, in the 255 bytes that servers allow, for a window, an index and extensions. */
const LONGEST_NAME_BYTES = 190;
/** Any other ending, as in `orders.eu`, is part of the name. */
const DATA_EXTENSION = /(?<=[^/])\.(csv|tsv|txt|dat|json|jsonl|ndjson)(\.gz)?(\.(pgp|gpg|asc))?$/i;
const ANY_EXTENSION = /(?<=[^/])(\.tar)?\.[^./]+$/;
const BINARY_EXTENSION = /(?<=[^/])\.(xlsx|parquet)(\.gz)?(\.(pgp|gpg|asc))?$/i;
const TEMPLATE_ENDING = /^(?<stem>.*?[^/])(?<ending>\.[^./{}]+)??(?<gzip>\.gz)?(?<pgp>\.(?:pgp|gpg|asc))?$/is;
/** The values of `extension` whose content may have each of these endings. */
const FORMATS_OF_ENDING: Record<string, string[]> = {
  '.xlsx': ['xlsx'],
  '.xls': ['xlsx'],
  '.parquet': ['parquet'],
  '.json': ['json', 'jsonl'],
  '.jsonl': ['jsonl'],
  '.ndjson': ['jsonl'],
  '.csv': ['csv', 'fixed'],
};

/** Starts a `file-path` that is below the folder of `file.path`. No other may start with a dot. */
export const IN_FOLDER = '.../';

const belowFolder = (filePath: string | undefined): string | undefined =>
  filePath?.startsWith(IN_FOLDER) ? filePath.slice(IN_FOLDER.length) : undefined;

/** With its slash, or empty. */
export const folderOf = (path: string): string => path.slice(0, path.lastIndexOf('/') + 1);

/** Why the administrator's `file.path` cannot name a file, if it cannot. */
export function faultOfPath(path: string): string | undefined {
  const parts = path.replace(/^\//, '').split('/');
  if (/\p{Cc}/u.test(path)) return 'must not hold control characters';
  if (path.includes('\\')) return 'must not hold backslashes: separate folders with /';
  if (path.includes('://')) return 'must be only a path, not a URL';
  if (parts.includes('..')) return 'must not hold ".."';
  if (parts.includes('') || parts.at(-1) === '.') return 'must end in a file name, and have no empty folder names';
  if (Buffer.byteLength(path) > LONGEST_PATH_BYTES) return `must be at most ${LONGEST_PATH_BYTES} bytes long`;
  if (parts.some((part) => Buffer.byteLength(part) > LONGEST_NAME_BYTES))
    return `must have no name longer than ${LONGEST_NAME_BYTES} bytes`;
  return undefined;
}

/** A producer's `file-path` must also stay below the login directory, and out of `.ssh` and its like. */
export function faultOfFilePath(filePath: string): string | undefined {
  const path = belowFolder(filePath) ?? filePath;
  if (/^(\/|[a-z]:|~[^/]*\/)/i.test(path)) return 'must be relative to the login directory';
  return faultOfPath(path) ?? (/(^|\/)\./.test(path) ? 'must have no name that starts with a dot' : undefined);
}

type EndingSettings = Pick<FileSettings, 'path' | 'fixed_name' | 'extension' | 'gzip' | 'pgp'>;

const endingsOf = (path: string) =>
  TEMPLATE_ENDING.exec(path)!.groups as { stem: string; ending?: string; gzip?: string; pgp?: string };

/** Why a `file.path` that is used as it is written cannot name these files, if it cannot. */
export function faultOfTemplate(settings: EndingSettings): string | undefined {
  const { path, gzip, pgp } = settings;
  if (!hasBraces(path) && !settings.fixed_name) return undefined;
  const fault = faultOfBraces(path) ?? faultOfPath(fillPath(path, 'UTC', { dateMs: 0 })) ?? faultOfEnding(settings);
  if (fault) return fault;
  const written = endingsOf(path);
  if (written.gzip && !gzip) return `ends in ${written.gzip}, so set file.gzip to true`;
  return written.pgp && !pgp ? `ends in ${written.pgp}, so give file.pgp` : undefined;
}

/** Why the ending of `file.path` promises other content than `extension` gives, if it does. */
export function faultOfEnding({ path, extension }: EndingSettings): string | undefined {
  const { ending = '' } = endingsOf(path);
  const formats = FORMATS_OF_ENDING[ending.toLowerCase()];
  if (!formats || formats.includes(extension)) return undefined;
  return `ends in ${ending}, but file.extension is ${extension}. Set file.extension to ${formats[0]}, or change the ending`;
}

/** The deepest folder that every file of `file.path` lies in or below. */
export const fixedFolderOf = ({ path, isTemplate }: FileSettings): string =>
  folderOf(isTemplate ? path.split('{')[0]! : path);

/** `text` is the start of a template. `rest` is taken as it is. */
function filled({ timezone }: FileSettings, text: string, values: PathValues, rest = '') {
  return { base: fillPath(text, timezone, values) + rest, values, template: { text, timezone, rest } };
}

/** The start of a name that is `rest` in the folder of `file.path`. */
const inFolder = (settings: FileSettings, values: PathValues, rest = '') =>
  settings.isTemplate
    ? filled(settings, withBracesClosed(folderOf(settings.path)), values, rest)
    : { base: folderOf(settings.path) + rest, values };

/**
 * The name of a file of rows. `label` is its window, or whatever else tells it from the others. `dateMs` is the time
 * that `{date}` shows.
 */
export function nameOfRows(
  settings: FileSettings,
  filePath: string | undefined,
  label: string,
  dateMs = Date.now(),
): FileName {
  const values = { dateMs, label, format: settings.extension + packedExtension(settings) };
  if (filePath === undefined && settings.isTemplate) {
    const { stem, ending = '', gzip = '.gz', pgp = '.pgp' } = endingsOf(settings.path);
    const extension = ending + (settings.gzip ? gzip : '') + (settings.pgp ? pgp : '');
    return { ...filled(settings, stem, values), tag: '', extension, follows: 'path' };
  }
  const below = belowFolder(filePath);
  const { stem, extension } = withoutExtension(settings, below ?? filePath ?? settings.path);
  return {
    ...(below === undefined ? { base: stem, values } : inFolder(settings, values, stem)),
    tag: `-${label.replaceAll(':', settings.time_separator)}`,
    extension: extension + packedExtension(settings),
    follows: filePath === undefined ? 'path' : undefined,
  };
}

/** Fixed width has no extension of its own, so such a file keeps the one that `path` has. */
function withoutExtension(settings: FileSettings, path: string): { stem: string; extension: string } {
  const format: string = settings.extension;
  const binary = BINARY_EXTENSION.exec(path);
  const found = binary?.[1]!.toLowerCase() === format ? binary : DATA_EXTENSION.exec(path);
  return { stem: path.slice(0, found?.index), extension: `.${format === 'fixed' ? (found?.[1] ?? 'txt') : format}` };
}

/** The name of a file that is delivered as it came: `filePath`, or else `ownName` in the folder of `file.path`. */
export function nameOfDocument(
  settings: FileSettings,
  filePath: string | undefined,
  ownName: string,
  dateMs = Date.now(),
): FileName {
  const below = filePath === undefined ? ownName : belowFolder(filePath);
  const name = below ?? filePath!;
  const stem = name.replace(ANY_EXTENSION, '');
  const extension = name.slice(stem.length) + packedExtension(settings);
  return below === undefined
    ? { base: stem, tag: '', extension }
    : { ...inFolder(settings, { dateMs }), tag: stem, extension, follows: 'folder' };
}

/** The name of one of a file's `count` parts. Parts get an index from 1, unless `{part}` or `{seq}` tells them apart. */
export function nameOfPart(name: FileName, part: number, count: number): { name: FileName; firstIndex: number } {
  const text = name.template?.text ?? '';
  const firstIndex = count > 1 && !hasNumber(text, 'part') && !hasNumber(text, 'seq') ? part : 0;
  return { name: { ...name, values: name.values && { ...name.values, part } }, firstIndex };
}

export const needsSeq = ({ template, values }: FileName): boolean =>
  hasNumber(template?.text ?? '', 'seq') && values?.seq === undefined;

export const seqAfter = (lastSeq: number | undefined, firstSeq = 1): number => Math.max((lastSeq ?? -1) + 1, firstSeq);

/** Fills in the templates for good. Call it while deciding on a ledger entry, so that the entry alone uses up a `{seq}`. */
export function finishNames<File extends { name: FileName }>(
  files: File[],
  lastSeq: number | undefined,
  firstSeq?: number,
): File[] {
  let nextSeq = seqAfter(lastSeq, firstSeq);
  return files.map((file) => {
    const { template, ...name } = file.name;
    if (!template) return file;
    const values = { ...name.values!, ...(needsSeq(file.name) && { seq: nextSeq++ }) };
    return {
      ...file,
      name: { ...name, values, base: fillPath(template.text, template.timezone, values) + template.rest },
    };
  });
}

/** A name that the server refused, with the path and the time separator that the settings give now. */
export function renamedFor(settings: FileSettings, name: FileName, sealedMs: number): FileName {
  const values = name.values ?? { dateMs: sealedMs, label: name.tag.slice(1) };
  if (name.follows !== 'path') {
    const tag = name.tag.replaceAll(':', settings.time_separator);
    return { ...name, tag, ...(name.follows && inFolder(settings, values)) };
  }
  const now = nameOfRows(settings, undefined, values.label!, values.dateMs);
  // The bytes stay as they were sealed, so the ending of another format would be a lie.
  const extension = now.values!.format === values.format ? now.extension : name.extension;
  return { ...name, ...now, values, extension };
}

/**
 * Index 0 is the name with no index. For a copy it is the original's name. A copy's other names end in `-resent`,
 * `-resent2` and so on, because a partner would take `-1` for a further part.
 */
export function pathOf({ base, tag, extension, copy }: FileName, index = 0): string {
  const part = copy ? copy.index : index;
  const resends = copy && index > 0 ? copy.count + index - 1 : 0;
  const mark = resends === 0 ? '' : `-resent${resends === 1 ? '' : resends}`;
  return `${base}${tag}${part === 0 ? '' : `-${part}`}${mark}${extension}`;
}

function packedExtension({ gzip, pgp }: FileSettings): string {
  return (gzip ? '.gz' : '') + (pgp ? '.pgp' : '');
}
