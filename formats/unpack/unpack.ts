import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createGunzip } from 'node:zlib';
import { quoted, quotedList } from '../../domain/text.js';
import { fileStart } from '../file-chunks.js';
import { unreadable } from '../limits.js';
import { CHUNK_BYTES, inflateInto, InflationBudget, refuseDamaged } from './inflate.js';

export interface NamedFile {
  path: string;
  name: string;
}

export interface Unpacked extends NamedFile {
  /** The kind of workbook, if the file is one that is a zip archive. */
  workbook?: 'xlsx' | 'ods';
  inflation: InflationBudget;
}

const MOST_LAYERS = 3;
const SYSTEM_FILES = /(^|\/)(__MACOSX\/|\.[^/]*$|Thumbs\.db$)/;

/** Takes a file out of its gzip and zip layers, which are told by their first bytes. */
export async function unpack(file: NamedFile, folder: string, entryGlob?: string): Promise<Unpacked> {
  const inflation = new InflationBudget((await stat(file.path)).size);
  for (let layers = 0; layers <= MOST_LAYERS; layers++) {
    const start = fileStart(file.path).toString('hex', 0, 4);
    if (start.startsWith('1f8b')) {
      file = { path: await gunzip(file.path, folder, inflation), name: file.name.replace(/\.gz(ip)?$/i, '') };
    } else if (start === '504b0304' || start === '504b0506') {
      const { withZip } = await import('./zip.js');
      const inner = await withZip(file.path, { folder, inflation }, async (zip) => {
        if (zip.names.includes('[Content_Types].xml') || zip.names.includes('xl/workbook.xml')) return 'xlsx';
        if (zip.names.includes('mimetype') && zip.names.includes('META-INF/manifest.xml')) return 'ods';
        const name = await chooseEntry(zip.names, entryGlob);
        return { name, path: await zip.extract(name) };
      });
      if (typeof inner === 'string') return { ...file, workbook: inner, inflation };
      file = inner;
    } else return { ...file, inflation };
  }
  throw unreadable(`it is compressed more than ${MOST_LAYERS} times over, which is the limit.`);
}

async function chooseEntry(names: string[], glob: string | undefined): Promise<string> {
  const files = names.filter((name) => !SYSTEM_FILES.test(name));
  const { globMatcher } = await import('../../domain/globs.js');
  const isWanted = globMatcher([glob ?? '*']);
  const [chosen, ...others] = files.filter((name) => isWanted(name));
  if (chosen !== undefined && others.length === 0) return chosen;
  if (files.length === 0) throw unreadable('the archive is empty.');
  const advice = glob
    ? `\`entry\` is ${quoted(glob)}, and must match exactly one`
    : 'Name the one to read with `entry`';
  throw unreadable(`the archive holds ${quotedList(files)}. ${advice}.`);
}

function gunzip(path: string, folder: string, inflation: InflationBudget): Promise<string> {
  const packed = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  const inflater = createGunzip({ chunkSize: CHUNK_BYTES });
  return inflateInto(folder, packed, inflater, ({ length }) => inflation.use(length)).catch(refuseDamaged('gzip file'));
}
