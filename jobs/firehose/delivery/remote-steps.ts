import { hash } from 'node:crypto';
import type { PlaceSession, RemoteAttributes } from '../../../connectors/contracts/place.js';
import { failureOf, ignoreFileRefused, QuaysideError } from '../../../domain/failures.js';
import { isDeclaredId } from '../declaration.js';
import type { Outcome } from '../ledger.js';
import { folderOf, pathOf } from '../names.js';
import type { Intent, OutboxFile } from '../outbox-file.js';

/** The steps on the partner's server that deliver one file. */

type Content = Buffer | AsyncIterable<Buffer>;

export const COLON_HINT = ' If the server runs on Windows, set file.time_separator to "-".';
const UNCHECKED_HINT = ' If the server takes or hides each file as it is closed, set file.atomic to false.';
export const RENAME_HINT = ' If the server cannot rename, set file.atomic to false.';

/** Hidden, short, and without a colon, whatever the file will be called. */
export function temporaryPathOf(id: string, file: OutboxFile, tries = file.tries): string {
  // Names may start alike, and another installation may use the same one.
  const owner = isDeclaredId(id) ? hash('sha256', file.content.blob) : id;
  return `${folderOf(pathOf(file.name))}.quayside-${owner.slice(0, 13)}-${file.number}-${tries}.part`;
}

/** Resolves to `unseen` if the server refuses the `stat`. Some servers accept uploads but hide all files. */
export const look = (session: PlaceSession, path: string): Promise<RemoteAttributes | 'unseen' | undefined> =>
  session.stat(path).catch((error: unknown) => ignoreFileRefused(error) ?? 'unseen');

export async function uploadWhole(session: PlaceSession, path: string, content: Content, size: number): Promise<void> {
  await session.upload(path, content);
  const found = await look(session, path);
  if (found === 'unseen' || (found && (found.size ?? size) === size)) return;
  const fault = found ? `holds ${found.size} bytes of ${size}` : 'was gone before it could be renamed';
  throw new QuaysideError('FileRefused', `${path} ${fault}.${found?.size ? '' : UNCHECKED_HINT}`);
}

/** Throws `FileNotSteady` if the name was taken meanwhile, so that the file needs another. */
export async function rename(
  session: PlaceSession,
  file: OutboxFile,
  intent: Intent & { temporaryPath: string },
  wasInterrupted: boolean,
): Promise<Outcome> {
  const { overwrite } = file.manner;
  try {
    await session.rename(intent.temporaryPath, intent.path, { overwrite });
  } catch (error) {
    ignoreFileRefused(error);
    const temporary = await look(session, intent.temporaryPath);
    if (!temporary || (temporary === 'unseen' && wasInterrupted)) return afterLostReply(session, file, intent);
    if (!overwrite && typeof (await look(session, intent.path)) === 'object')
      throw new QuaysideError('FileNotSteady', `${intent.path} appeared on the server just before the rename to it.`);
    return setAside(file, error, RENAME_HINT + colonHint(intent));
  }
  return finish(session, file, intent);
}

export async function writeInPlace(
  session: PlaceSession,
  file: OutboxFile,
  intent: Intent,
  content: Content,
): Promise<Outcome> {
  try {
    await session.upload(intent.path, content);
  } catch (error) {
    return setAside(file, error, colonHint(intent));
  }
  return finish(session, file, intent);
}

/** The temporary file is gone. If the file is not there either, the partner has most likely taken it. */
export async function afterLostReply(session: PlaceSession, file: OutboxFile, intent: Intent): Promise<Outcome> {
  const found = await look(session, intent.path);
  const isThere = typeof found === 'object' && (found.size ?? file.content.size) === file.content.size;
  return isThere ? finish(session, file, intent) : { number: file.number, fate: 'unconfirmed', intent };
}

async function finish(session: PlaceSession, file: OutboxFile, intent: Intent): Promise<Outcome> {
  const { content } = file;
  // Windows treats the text after a colon as the name of a data stream, and leaves an empty file. A missing file is not
  // an error, because the partner may take a file as soon as it appears.
  const found = intent.path.includes(':') ? await look(session, intent.path) : undefined;
  if (typeof found === 'object' && found.size === 0 && content.size > 0) {
    await session.remove(intent.path).catch(ignoreFileRefused);
    return setAside(
      file,
      new QuaysideError('FileRefused', `The server made ${intent.path} an empty file.`),
      COLON_HINT,
    );
  }
  return writeDoneFile(session, file, intent);
}

/** The last step, once the file itself has arrived. */
export async function writeDoneFile(session: PlaceSession, file: OutboxFile, intent: Intent): Promise<Outcome> {
  const { number, manner: uploadMode } = file;
  try {
    if (uploadMode.doneFile) await session.upload(intent.path + uploadMode.doneFile, Buffer.alloc(0));
  } catch (error) {
    // With the intent kept, a retry writes the done-file alone.
    return { ...setAside(file, error), intent };
  }
  return { number, fate: 'delivered', intent };
}

/** Rethrows any error other than a refusal of this one file. */
export function setAside({ number }: OutboxFile, error: unknown, hint = ''): Outcome {
  ignoreFileRefused(error);
  return { number, fate: 'set_aside', failure: { type: 'FileRefused', message: failureOf(error).message + hint } };
}

const colonHint = ({ path }: Intent): string => (path.includes(':') ? COLON_HINT : '');
