import { posix } from 'node:path';
import type { Failure } from '../../../domain/failures.js';
import { counted, foldName } from '../../../domain/text.js';
import type { PendingVersion } from '../../history/versions.js';
import type { VersionSettings } from '../../sources/feed-schema.js';
import { dateInName } from '../../sources/file-patterns.js';
import { sentMsOf } from '../gaps.js';
import type { Batch } from '../state.js';

// Under `append`, what to do with a file whose name or bytes have come before.

/** The batch that a version may repeat, extend or correct. */
export interface Earlier {
  batch: Batch;
  /**
   * `version`: it is that batch's own file. `bytes`: the file came before, as another. `name`: only the name is known.
   * `variant`: the two names have one date, and differ only by an addition, such as `_v2`.
   */
  by: 'version' | 'bytes' | 'name' | 'variant';
  /** How many batches have that batch's name. */
  namesakes: number;
}

/** A version's rows beside those of the earlier batch. */
export interface Overlap {
  /** The earlier rows that the version has unchanged. */
  equal: number;
  /** The earlier rows that it has, changed or not. Without a key, that is the same. */
  known: number;
  /** The version starts or ends with the earlier rows, in their order. */
  isInOrder: boolean;
  /** The earlier file had bad rows, and the version came in time to correct them. */
  isAwaited: boolean;
  isSameShape: boolean;
}

/** Under a fixed name, a file that comes later than this may well be the next one, and not a correction. */
export const SOON_MS = 30 * 60_000;

/** `extend` adds the rows that the earlier batch lacks, and `add` adds them all. */
export type Action = 'add' | 'extend' | 'replace';

export function findEarlier(
  batches: Batch[],
  version: PendingVersion,
  { match }: VersionSettings,
): Earlier | undefined {
  const { name, sha256, at, replayOf: received = at } = version;
  const named = batches.filter((batch) => batch.name === name).sort((a, b) => (a.until < b.until ? -1 : 1));
  const last = named.at(-1);
  const found = (batch: Batch, by: Earlier['by']) => ({
    batch,
    by,
    namesakes: batches.filter((other) => other.name === batch.name).length,
  });
  const own = named.findLast(({ since, until }) => since === received || until === received);
  const within = own ?? named.findLast(({ since, until }) => since < received && received < until);
  if (within || last?.sha256 === sha256) return found((within ?? last)!, 'version');

  // Two days may well have equal transactions.
  const date = dateInName(match, name);
  const isOtherDay = (batch: Batch) => date !== undefined && (dateInName(match, batch.name) ?? date) !== date;
  const twin = batches.find((batch) => batch.sha256 === sha256 && !isOtherDay(batch));
  if (twin) return found(last ?? twin, 'bytes');
  if (last) return found(last, 'name');
  const original =
    date && batches.findLast((batch) => isVariant(name, batch.name) && dateInName(match, batch.name) === date);
  return original ? found(original, 'variant') : undefined;
}

function isVariant(name: string, original: string): boolean {
  const stemOf = (path: string) => foldName(path).replace(/(\.[a-z]\w*)+$/, '');
  const [start, stem] = [stemOf(name), stemOf(original)].sort() as [string, string];
  return stem.startsWith(start) && !/\d/.test(stem[start.length] ?? '');
}

/** A date or a number in a name belongs to one file. A name without either is used for file after file. */
export function isFixedName(name: string, match: string | undefined): boolean {
  if (dateInName(match, name)) return false;
  return !/\d\d/.test(posix.basename(name)) || (match !== undefined && !/[*?[{(]/.test(match));
}

export function actionFor(
  feed: string,
  version: PendingVersion,
  { batch, by, namesakes }: Earlier,
  { equal, known, isInOrder, isAwaited, isSameShape }: Overlap,
  { resent, match, key = [] }: VersionSettings,
): Action | Failure {
  const { name, allowDeletions } = version;
  const choose = (...choices: string[]) =>
    `${choices.join(' ')} Then run \`quayside apply\` and \`quayside replay ${feed}\`. To go on without it, run \`quayside dismiss ${feed}\`.`;
  const [replacing, adding] = [
    'If it corrects the earlier file, set `resent: replace`.',
    'If all its rows are new, set `resent: add`.',
  ];
  const confirmed = (finding: string, otherwise: string) =>
    allowDeletions
      ? 'replace'
      : held(
          finding,
          `If it replaces the earlier file, run \`quayside replay ${feed} --allow-deletions\`. ${choose(otherwise)}`,
        );
  const rows = `${batch.records - equal} of the ${counted(batch.records, 'row')} that were loaded from it`;

  if (by === 'bytes') {
    const renamed = 'If the partner only renamed the file, set `resent: replace`.';
    return resent ?? held(`${name} has the same content as a file that is already loaded`, choose(adding, renamed));
  }
  if (by === 'variant') {
    if (known === 0 || resent === 'add') return 'add';
    const finding = `${name} repeats ${counted(known, 'row')} of ${batch.name}, so it may be a correction or a further part`;
    return resent ? confirmed(finding, adding) : held(finding, choose(replacing, adding));
  }
  if (by === 'version') {
    if (equal === batch.records) return 'extend';
    const finding = `${name} is already loaded, and reading it now changes or drops ${rows}`;
    return resent === 'replace' ? resent : held(finding, choose('To load it as it reads now, set `resent: replace`.'));
  }

  const isFixed = isFixedName(name, match);
  // A busy day may have all the rows of a quiet day by chance, but not in their order.
  const mayBeChance = isFixed && key.length === 0 && !isAwaited;
  if (equal === batch.records && (isInOrder || !mayBeChance)) return 'extend';
  if (resent === 'add') return resent;
  const isAllNew = isFixed && known === 0 && isSameShape;
  if (isAllNew && (!resent || namesakes > 1)) return 'add';
  const mayBeNext = isAllNew || (mayBeChance && sentMsOf(version) - batch.sentMs > SOON_MS);
  if (resent && !mayBeNext) return resent;
  if (resent) return confirmed(`${name} came again, and may be the next file and not a correction`, adding);
  const finding = equal === batch.records ? 'has the earlier rows in another order' : `changes or drops ${rows}`;
  const cause = isSameShape ? '' : ". Its columns or the feed's settings have changed since";
  return held(
    `${name} came again, and ${finding}${cause}`,
    isFixed ? choose(adding, replacing) : choose(replacing, adding),
  );
}

export const held = (finding: string, advice: string): Failure => ({
  type: 'FileResent',
  message: `${finding}. It is kept, and not loaded. ${advice}`,
});
