import { posix } from 'node:path';
import type { Failure } from '../../../domain/failures.js';
import { counted } from '../../../domain/text.js';
import type { PendingVersion } from '../../history/versions.js';
import type { VersionSettings } from '../../sources/feed-schema.js';
import { dateInName } from '../../sources/file-patterns.js';
import type { Batch } from '../state.js';

// Under `append`, what to do with a file whose name or bytes have come before.

/** The batch that a version may repeat, extend or correct. */
export interface Earlier {
  batch: Batch;
  /** `version`: it is that batch's own file. `bytes`: the file came before, as another. `name`: only the name is known. */
  by: 'version' | 'bytes' | 'name';
  /** How many batches have that batch's name. */
  namesakes: number;
}

/** A version's rows beside those of the earlier batch. */
export interface Overlap {
  /** The earlier rows that the version has unchanged. */
  equal: number;
  /** The earlier rows that it has, changed or not. Without a key, that is the same. */
  known: number;
  isSameShape: boolean;
}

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
  return last && found(last, 'name');
}

/** A date or a number in a name belongs to one file. A name without either is used for file after file. */
export function isFixedName(name: string, match: string | undefined): boolean {
  if (dateInName(match, name)) return false;
  return !/\d\d/.test(posix.basename(name)) || (match !== undefined && !/[*?[{(]/.test(match));
}

export function actionFor(
  feed: string,
  { name, allowDeletions }: PendingVersion,
  { batch, by, namesakes }: Earlier,
  { equal, known, isSameShape }: Overlap,
  { resent, match }: VersionSettings,
): Action | Failure {
  const choose = (choices: string) =>
    `${choices} Then run \`quayside apply\` and \`quayside replay ${feed}\`. To go on without it, run \`quayside dismiss ${feed}\`.`;
  const replacing = 'If it corrects the earlier file, set `resent: replace`.';
  if (by === 'bytes')
    return (
      resent ??
      held(
        `${name} has the same content as a file that is already loaded`,
        choose('If its rows are new, set `resent: add`. If the partner only renamed the file, set `resent: replace`.'),
      )
    );
  if (equal === batch.records) return 'extend';
  const rows = `${batch.records - equal} of the ${counted(batch.records, 'row')} that were loaded from it`;
  if (by === 'version')
    return resent === 'replace'
      ? resent
      : held(
          `${name} is already loaded, and reading it now changes or drops ${rows}`,
          choose('To load it as it reads now, set `resent: replace`.'),
        );
  if (resent === 'add') return resent;

  const isNextFile = known === 0 && isSameShape && isFixedName(name, match);
  if (isNextFile && (!resent || namesakes > 1)) return 'add';
  if (isNextFile && !allowDeletions)
    return held(
      `${name} came again with only new rows, so it may be the next file and not a correction`,
      `If it replaces the earlier file, run \`quayside replay ${feed} --allow-deletions\`. ` +
        choose('If each file brings new rows, remove `resent`.'),
    );
  const cause = isSameShape ? '' : ". Its columns or the feed's settings have changed since";
  return (
    resent ??
    held(
      `${name} came again, and changes or drops ${rows}${cause}`,
      choose(`${replacing} If all its rows are new, set \`resent: add\`.`),
    )
  );
}

export const held = (finding: string, advice: string): Failure => ({
  type: 'FileResent',
  message: `${finding}. It is kept, and not loaded. ${advice}`,
});
