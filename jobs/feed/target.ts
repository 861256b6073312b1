import type { TableLook, TargetTable } from '../../connectors/contracts/target.js';
import type { Failure } from '../../domain/failures.js';
import { counted, foldName, quotedList } from '../../domain/text.js';
import type { Resend } from '../../formats/diff/change.js';
import { addsOnly, ignoredFields } from '../../formats/read-settings.js';
import { targetOf, type FeedSettings, type VersionSettings } from '../sources/feed-schema.js';
import {
  doubtsAbout,
  dueReload,
  isSameTarget,
  recordsIn,
  recordsTaken,
  type FeedState,
  type Loaded,
  type Plan,
  type ReloadCause,
} from './state.js';

const LOOK_TIMEOUT_MS = 30_000;

// Whether a target still holds what the feed last loaded, and what to send if it does not.

export const targetIdentity = (settings: Pick<FeedSettings, 'load'>): string => targetOf(settings)?.identity ?? '';

export const tableOf = (settings: Pick<FeedSettings, 'load'>): TargetTable | undefined => targetOf(settings)?.table;

/** Under `records: all`, the firehose that gets each version as a file. */
export const firehoseForVersions = (settings: Pick<FeedSettings, 'load'>) => targetOf(settings)?.versionsTo;

/** Each file is indexed again when it is needed, so no setting makes a stored index useless. */
export const APPENDED = 'append';

/** Without a key, the fingerprint is the key, and that depends on what is ignored. */
export function keyedBy(settings: VersionSettings): string {
  const { key = [], append } = settings;
  if (append) return APPENDED;
  return JSON.stringify(
    key.length > 0 ? { key: key.map(foldName) } : { ignore: ignoredFields(settings).map(foldName).sort() },
  );
}

export const presentFields = ({ names, absent = [] }: Loaded['memory']): string[] =>
  names.filter((name) => !absent.includes(name));

/** The fields of the file that the user's table has no column for, if any. */
export function leftOutOf(look: TableLook | undefined, memory: Loaded['memory']): string[] | undefined {
  const fields = look && !look.isOurs ? presentFields(memory).filter((field) => look.unmatched.includes(field)) : [];
  return fields.length > 0 ? fields : undefined;
}

/** Whether a plan was made for other settings, so that sending it would do harm or could never succeed. */
export function isOutdated(plan: Plan, { begun }: FeedState, settings: FeedSettings): boolean {
  const { load } = settings;
  if (!isSameTarget(plan.next.target, targetIdentity({ load })) || plan.next.keyedBy !== keyedBy(settings)) return true;
  // What an API or a firehose has taken cannot be sent again without being doubled.
  if (!begun || !plan.wasStopped || !(tableOf({ load }) || plan.sent === 0)) return false;
  return hasOtherReading(begun.settings, settings);
}

/** Whether the feed would now read a file differently than by the `earlier` settings. */
export function hasOtherReading(earlier: VersionSettings, { load: _load, ...reading }: FeedSettings): boolean {
  const textOf = (settings: VersionSettings) => JSON.stringify({ ...settings, order: undefined });
  return textOf(earlier) !== textOf(reading);
}

/** Why the table needs a reload, if it does. `loaded` was sent to the table, so it should hold `expected` records. */
export function findingIn(
  look: TableLook,
  loaded: Loaded,
  settings: FeedSettings,
  expected = recordsTaken(loaded),
): ReloadCause | undefined {
  if (tableOf(settings)?.whenEmptied === 'ignore') return undefined;
  if (look.state !== 'filled') return expected > 0 ? (look.isOurs ? 'lost' : 'drained') : undefined;
  if (settings.append) return undefined;
  const { unmatched: before } = loaded;
  const isNow = (field: string) => look.unmatched.includes(field);
  const isChanged = (field: string) => (before?.includes(field) ? !isNow(field) : look.isOurs && isNow(field));
  const fields = recordsIn(loaded) > loaded.versionRecords ? loaded.memory.names : presentFields(loaded.memory);
  return before && fields.some(isChanged) ? 'columns' : undefined;
}

/** Like `findingIn`, but finds nothing if the records were loaded into a different target. */
export const findingInTarget = (look: TableLook | undefined, loaded: Loaded, settings: FeedSettings) =>
  look && isSameTarget(loaded.target, targetIdentity(settings)) ? findingIn(look, loaded, settings) : undefined;

/**
 * `when_emptied: ignore` is for a consumer that drains a table. It does not cover a dropped table, which Quayside would
 * create again with a different definition.
 */
export function droppedTable(
  feed: string,
  look: TableLook | undefined,
  { isUsersTable, target }: Loaded,
  settings: FeedSettings,
): Failure | undefined {
  const { name: table, whenEmptied: choice } = tableOf(settings) ?? {};
  if (choice !== 'ignore' || look?.state !== 'missing' || !isUsersTable) return undefined;
  if (!isSameTarget(target, targetIdentity(settings))) return undefined;
  const advice = `Create it again, and run \`quayside replay ${feed}\`, with --reload if it needs every record`;
  return { type: 'TargetEmptied', message: `Your table ${table} no longer exists. ${advice}.` };
}

/** How all the records must be sent again, if they must; or the failure that leaves the choice to a person. */
export function resendFor(
  feed: string,
  loaded: Loaded,
  cause: ReloadCause | undefined,
  settings: FeedSettings,
): Resend | Failure | undefined {
  const { load, append, ignore = [] } = settings;
  if (!load) return undefined;
  if (cause === 'asked' || !isSameTarget(loaded.target, targetIdentity(settings))) return 'created';
  if (cause === 'lost' || cause === 'drained') {
    const choice = tableOf(settings)?.whenEmptied ?? (cause === 'lost' && !addsOnly(settings) ? 'reload' : undefined);
    if (choice !== 'ignore') return choice ? 'created' : emptied(feed, loaded, settings);
  }
  if (append) return undefined;
  // The target was never told how a field changed while it was ignored.
  const isComparedAgain = loaded.ignored?.some((path) => !ignore.map(foldName).includes(foldName(path)));
  return cause === 'columns' || (isComparedAgain && settings.key?.length) ? 'updated' : undefined;
}

const emptied = (feed: string, loaded: Loaded, { load }: FeedSettings): Failure => ({
  type: 'TargetEmptied',
  message:
    `The table ${tableOf({ load })?.name} was found missing or empty, although ${counted(recordsIn(loaded), 'record')} had been loaded. ` +
    `Nothing is loaded until you choose. \`quayside replay ${feed} --reload\` sends every record again. ` +
    'If a consumer drains the table on purpose, set `when_emptied: ignore` under `postgres`.',
});

/** Why the target does not hold what was loaded, as far as the feed's state and a look at its table tell. */
export function whyBehind(
  feed: string,
  state: FeedState,
  settings: FeedSettings,
  look: TableLook | undefined,
): string | undefined {
  const { loaded } = state;
  if (!loaded || !settings.load) return undefined;
  const target = targetIdentity(settings);
  const isNew = !isSameTarget(loaded.target, target);
  const cause = dueReload(state) ?? findingInTarget(look, loaded, settings);
  const resend = droppedTable(feed, look, loaded, settings) ?? resendFor(feed, loaded, cause, settings);
  if (typeof resend === 'object') return resend.message;
  const remedy = `The next run sends them, and so does \`quayside replay ${feed}\`.`;
  const records = counted(recordsIn(loaded), 'record');
  if (resend === 'updated' && firehoseForVersions(settings)) return undefined;
  if (resend && recordsIn(loaded) > 0) {
    if (isNew) return `The feed's ${records} have not been sent to this target. ${remedy}`;
    if (cause === 'asked') return `The feed's ${records} are to be sent again. ${remedy}`;
    if (resend === 'created') return `The table was found missing or empty, and lacks the feed's ${records}. ${remedy}`;
    const fields = cause === 'columns' ? 'a column that was added or dropped' : quotedList(loaded.ignored ?? []);
    return `The target may lack the present values of ${fields}. ${remedy}`;
  }
  return doubtsAbout(state, target).length > 0
    ? `A load was abandoned before it finished, so some records in the target may be wrong. ${remedy}`
    : undefined;
}

export const lookAtTarget = async (settings: FeedSettings, fields: string[], timeoutMs = LOOK_TIMEOUT_MS) =>
  tableOf(settings)?.look(settings, fields, timeoutMs);
