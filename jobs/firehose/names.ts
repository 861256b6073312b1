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
}

const LONGEST_PATH_BYTES = 1_000;
/** Leaves room, in the 255 bytes that servers allow, for a window, an index and extensions. */
const LONGEST_NAME_BYTES = 190;
/** Any other ending, as in `orders.eu`, is part of the name. */
const DATA_EXTENSION = /(?<=[^/])\.(csv|tsv|txt|dat|json|jsonl|ndjson)(\.gz)?(\.(pgp|gpg|asc))?$/i;
const ANY_EXTENSION = /(?<=[^/])(\.tar)?\.[^./]+$/;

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

/** The name of a file of rows. `label` is its window, or whatever else tells it from the others. */
export function nameOfRows(settings: FileSettings, filePath: string | undefined, label: string): FileName {
  const below = belowFolder(filePath);
  const path = below === undefined ? (filePath ?? settings.path) : folderOf(settings.path) + below;
  return {
    base: path.replace(DATA_EXTENSION, ''),
    tag: `-${label.replaceAll(':', settings.time_separator)}`,
    extension: `.${settings.extension}${packedExtension(settings)}`,
    follows: filePath === undefined ? 'path' : undefined,
  };
}

/** The name of a file that is delivered as it came: `filePath`, or else `ownName` in the folder of `file.path`. */
export function nameOfDocument(settings: FileSettings, filePath: string | undefined, ownName: string): FileName {
  const below = filePath === undefined ? ownName : belowFolder(filePath);
  const name = below ?? filePath!;
  const stem = name.replace(ANY_EXTENSION, '');
  const extension = name.slice(stem.length) + packedExtension(settings);
  return below === undefined
    ? { base: stem, tag: '', extension }
    : { base: folderOf(settings.path), tag: stem, extension, follows: 'folder' };
}

/** A name that the server refused, with the folder and the time separator that the settings give now. */
export function renamedFor(settings: FileSettings, name: FileName): FileName {
  const bases = { path: settings.path.replace(DATA_EXTENSION, ''), folder: folderOf(settings.path) };
  const base = name.follows ? bases[name.follows] : name.base;
  return { ...name, base, tag: name.tag.replaceAll(':', settings.time_separator) };
}

/** Index 0 is the name with no index. */
export const pathOf = ({ base, tag, extension }: FileName, index = 0): string =>
  `${base}${tag}${index === 0 ? '' : `-${index}`}${extension}`;

function packedExtension({ gzip, pgp }: FileSettings): string {
  return (gzip ? '.gz' : '') + (pgp ? '.pgp' : '');
}
