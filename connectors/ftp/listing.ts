import { FileType, type FileInfo } from 'basic-ftp';
import * as dos from 'basic-ftp/dist/parseListDOS.js';
import * as mlsd from 'basic-ftp/dist/parseListMLSD.js';
import * as unix from 'basic-ftp/dist/parseListUnix.js';
import { QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import type { RemoteAttributes } from '../contracts/place.js';
import { nameOfBytes } from '../raw-names.js';
import { isDone, quote, refusal, type Reply } from './control.js';
import type { Line } from './line.js';

const MOST_NAMES = 1_000_000;
const MOST_BYTES = 256 << 20;
const MOST_READINGS = 4;

/** basic-ftp's patterns stop at these, so they are hidden as lone surrogates, which no name holds. */
const LINE_BREAKS = '\r\n\u2028\u2029';
const STAND_INS = '\udc00\udc01\udc02\udc03';

export interface ListedName extends Omit<RemoteAttributes, 'kind'> {
  name: string;
  /** `unsure` needs a look of its own. */
  kind: RemoteAttributes['kind'] | 'link' | 'unsure';
  /** Where a link leads, if the listing says. */
  target?: string;
}

/** Resolves to the server's refusal if it will not enter the directory. That keeps patterns and options out of LIST. */
export async function readDirectory(line: Line, directory: string, asMlsd: boolean): Promise<ListedName[] | Reply> {
  const entering = line.control.request(`CWD ${directory}`);
  line.preparePort();
  if (!isDone(await entering)) return entering;
  const read = (command: string) => readWhole(line, command, `list ${directory}`);
  let text = asMlsd ? await read('MLSD') : undefined;
  if (typeof text === 'string') return parseListing(text, directory, true);
  // Without -a, the names that start with a dot are left out. Some servers take -a for a name, and find nothing.
  text = await read('LIST -a');
  if (typeof text !== 'string' || text === '') text = await read('LIST');
  if (typeof text === 'string') return parseListing(text, directory, false);
  if (/no files/i.test(text.message)) return [];
  throw refusal(`list ${directory}`, text);
}

/**
 * A listing has no length to check, and a server confirms it before it has arrived. TLS proves its end. Where a server
 * leaves that proof out, or there is no TLS, the listing is read until it is no longer than the one before.
 */
async function readWhole(line: Line, command: string, action: string): Promise<string | Reply> {
  const { control, server } = line;
  const mustProveEnd = server.software !== undefined && 'encrypted' in control.socket;
  let longest: string | undefined;
  for (let reading = 0; reading < MOST_READINGS; reading++) {
    let text = '';
    const { reply, data } = await line.transfer({
      command,
      action,
      watchesEnd: true,
      move: (from) =>
        from.read((chunks) => {
          if (from.length > MOST_BYTES) throw tooLong(action);
          text += Buffer.concat(chunks).toString('latin1');
        }),
    });
    if (!isDone(reply)) return reply;
    // vsftpd confirms the listing of a folder that it may not read.
    if (/failed to open/i.test(reply.message)) throw refusal(action, reply);
    if (data.isEndProven) return text;
    if (mustProveEnd) break;
    if (text === longest) return text;
    // A folder in which files grow or come and go never gives the same listing twice.
    if (longest?.endsWith('\n') && text.endsWith('\n') && text.length <= longest.length) return longest;
    if (longest === undefined || text.length > longest.length) longest = text;
  }
  throw new QuaysideError(
    'NetworkError',
    `Cannot ${readablePath(action)}: the reply of ${control.address} was cut short.`,
  );
}

/** Takes a listing's bytes as Latin-1. No line is passed over, because that could hide a file. */
export function parseListing(text: string, directory: string, isMlsd: boolean): ListedName[] {
  const lines = text.split(text.includes('\r\n') ? '\r\n' : '\n');
  if (lines.length > MOST_NAMES) throw tooLong(`list ${directory}`);
  const names: ListedName[] = [];
  let last: ListedName | undefined;
  for (const [index, bytes] of lines.entries()) {
    if (bytes === '' || (index === 0 && /^total \S+$/i.test(bytes))) continue;
    const line = /[^ -~]/.test(bytes) ? swap(nameOfBytes(Buffer.from(bytes, 'latin1')), LINE_BREAKS, STAND_INS) : bytes;
    const parser = (isMlsd ? [mlsd] : [unix, dos]).find(({ testLine }) => testLine(line));
    if (parser) {
      const info = parser.parseLine(line);
      last = info && listedNameOf(info, !isMlsd || /(^|;)size=/i.test(line));
      if (last) names.push(last);
    } else if (last) {
      // Most likely the rest of a name that has a line end in it. The line before may have been whole all the same.
      names.push({ ...last, kind: 'file', name: `${last.name}\r\n${swap(line, STAND_INS, LINE_BREAKS)}` });
      last.kind = 'unsure';
    } else {
      const message = `The listing of ${readablePath(directory)} has the line ${quote({ code: 0, message: line })}.`;
      throw new QuaysideError('Unsupported', `${message} Quayside reads MLSD, and Unix and Windows listings.`);
    }
  }
  return names;
}

/** Reads a reply to MDTM or MLST, to the second. A server may give fractions in one place and not in another. */
export function parseTime({ message }: Reply): number | undefined {
  const time = /(?:^213 +|\bmodify=)(\d{14})(?!\d)/i.exec(message)?.[1];
  return time === undefined ? undefined : mlsd.parseMLSxDate(time).getTime();
}

const KINDS = {
  [FileType.File]: 'file',
  [FileType.Directory]: 'directory',
  [FileType.SymbolicLink]: 'link',
  [FileType.Unknown]: 'unsure',
} as const;

const listedNameOf = ({ name, type, size, modifiedAt, link }: FileInfo, hasSize: boolean): ListedName => ({
  name: swap(name, STAND_INS, LINE_BREAKS),
  kind: KINDS[type],
  size: hasSize ? size : undefined,
  modifiedMs: modifiedAt?.setUTCMilliseconds(0) || undefined,
  target: link,
});

const swap = (text: string, from: string, to: string): string =>
  text.replace(/[\r\n\u2028\u2029\udc00-\udc03]/gu, (char) => to[from.indexOf(char)] ?? char);

const tooLong = (action: string): QuaysideError =>
  new QuaysideError(
    'Unsupported',
    `Cannot ${readablePath(action)}: it has more than ${MOST_NAMES} names, or does not end. Move the old files elsewhere.`,
  );
