import { hash, randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { NoReply, type ConditionalWrites, type PlaceSession } from '../../../connectors/contracts/place.js';
import { ignoreFileRefused, QuaysideError } from '../../../domain/failures.js';
import { INTERNAL } from '../../../domain/layout.js';
import type { Store } from '../../../platform/store/store.js';
import type { blobReader } from '../blobs.js';
import type { Outcome } from '../ledger.js';
import type { Intent, OutboxFile } from '../outbox-file.js';
import { look, setAside, writeDoneFile } from './remote-steps.js';

/** A place that hides its files tells of a taken name only by refusing the write, so each such name costs a try. */
const MOST_TRIES_AT_NAMES = 1_000;

/**
 * Delivers to a place that has no rename, with one create-only write under the file's own name. The ledger says `sent`
 * before the file's end is sent. Up to then a failed write is simply repeated. From then on it never is, because the
 * partner may have taken the file.
 */
export class CreateOnly {
  constructor(
    private readonly session: PlaceSession,
    private readonly writes: ConditionalWrites,
    private readonly firehoseId: string,
    private readonly contentOf: ReturnType<typeof blobReader>,
    private readonly record: (number: number, intent: Intent) => Promise<void>,
  ) {}

  /** Finds out what became of an earlier try. Resolves to nothing if the file cannot have appeared. */
  async recover(file: OutboxFile, intent: Intent): Promise<Outcome | undefined> {
    const { path, write, upload } = intent;
    if (upload) await this.writes.abandon(path, upload).catch(ignoreFileRefused);
    // A store may also answer with an error after it has stored the file.
    if (write === 'created' || (await this.hasArrived(file, path))) return this.finish(file, intent);
    return write === 'sent' ? { number: file.number, fate: 'unconfirmed', intent } : undefined;
  }

  /** Resolves to nothing if the name is taken. The next shipment then chooses another. */
  async publish(file: OutboxFile, { target, path, index }: Intent): Promise<Outcome | undefined> {
    const { number, content, manner: uploadMode } = file;
    const unsent: Intent = { target, path, index };
    let intent = unsent;
    const note = (news: Partial<Intent>) => this.record(number, (intent = { ...intent, ...news }));
    let isCreated;
    try {
      isCreated = await this.writes.create(path, {
        size: content.size,
        content: (start, end) => this.read(file, start, end),
        overwrite: uploadMode.overwrite,
        mark: this.markOf(file),
        onUpload: (upload) => note({ upload }),
        beforeEnd: () => note({ write: 'sent' }),
      });
    } catch (error) {
      if (intent.write && !(error instanceof NoReply)) await note({ write: undefined });
      return setAside(file, error);
    }
    // A proxy on the way may have repeated the request, and passed on the second answer.
    if (isCreated || (await this.hasArrived(file, path))) return this.finish(file, unsent);
    await note({ write: 'name-taken' });
    if (file.tries < MOST_TRIES_AT_NAMES) return undefined;
    const message = `${path} exists, and so did each name that was tried before it. Give the files names of their own.`;
    return setAside(file, new QuaysideError('FileRefused', message));
  }

  /** A later try writes the done-file alone, even if the partner has taken the file by then. */
  private async finish(file: OutboxFile, intent: Intent): Promise<Outcome> {
    const created: Intent = { ...intent, write: 'created' };
    return writeDoneFile(this.session, file, created).catch(async (error: unknown) => {
      await this.record(file.number, created);
      throw error;
    });
  }

  private async hasArrived(file: OutboxFile, path: string): Promise<boolean> {
    const found = await look(this.session, path);
    return typeof found === 'object' && found.mark === this.markOf(file);
  }

  /** A restored ledger may give a number out again, but never the same blob. The hash keeps the id from the partner. */
  private markOf({ number, content }: OutboxFile): string {
    return hash('sha256', `${this.firehoseId}/${number}/${content.blob}`).slice(0, 32);
  }

  private async *read({ content }: OutboxFile, start: number, end: number): AsyncGenerator<Buffer> {
    const bytes = await this.contentOf({ ...content, offset: content.offset + start, size: end - start });
    yield* Buffer.isBuffer(bytes) ? [bytes] : bytes;
  }
}

/** Tests a place once, before its first delivery. If the test itself is refused, the delivery shows why. */
export async function requireCreateOnly(
  store: Store,
  name: string,
  session: PlaceSession,
  folder: string,
): Promise<void> {
  if (!session.conditional || session.conditional.isKnownCreateOnly) return;
  const key = `${INTERNAL}create-only/${hash('sha256', name)}.json`;
  if (await store.getJson(key)) return;
  if (await testCreateOnly(session, folder, { name }).catch(ignoreFileRefused)) await store.putJson(key, { name });
}

/** Writes an empty hidden file twice, and the place must refuse the second. Resolves to the file if it stays. */
export async function testCreateOnly(
  session: PlaceSession,
  folder: string,
  { name, overwrite = false }: { name: string; overwrite?: boolean },
): Promise<{ left?: string }> {
  const path = `${folder}.quayside-check-${randomUUID()}`;
  const create = () => session.conditional!.create(path, { size: 0, content: () => Readable.from([]), overwrite });
  try {
    await create();
    if (!overwrite && (await create())) {
      throw new QuaysideError(
        'Unsupported',
        `${name} ignores create-only writes, so a delivery could overwrite a file of the partner's. ` +
          'If that is acceptable, set file.on_conflict to "overwrite".',
      );
    }
  } catch (error) {
    await Promise.allSettled([session.remove(path)]);
    throw error;
  }
  // A delivery deletes nothing, so it needs no such permission.
  return session.remove(path).then(
    () => ({}),
    (error: unknown) => ignoreFileRefused(error) ?? { left: path },
  );
}
