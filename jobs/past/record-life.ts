import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { text as textOfStream } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { inLots } from '../../domain/grouping.js';
import { historyPrefix, jsonKey, resultKey, timestampOf, type Timestamp } from '../../domain/layout.js';
import { counted, quotedList } from '../../domain/text.js';
import { parseChange } from '../../formats/diff/change.js';
import { changedFields } from '../../formats/diff/changed-fields.js';
import type { Span } from '../../formats/line-cursor.js';
import { addsOnly, ignoredFields, type ReadSettings } from '../../formats/read-settings.js';
import { viewOf } from '../../formats/records/byte-writer.js';
import { ignoredPaths } from '../../formats/records/ignored.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { NULL, textOf, toJson, type Fields } from '../../formats/values/value.js';
import type { StoreServices } from '../../platform/services.js';
import type { Metadata, Store } from '../../platform/store/store.js';
import { readBatches } from '../feed/appended-files.js';
import { FeedJournal, pendingVersions } from '../feed/feed-journal.js';
import { isHold } from '../feed/guards.js';
import type { FeedState, Layer, Loaded } from '../feed/state.js';
import { APPENDED } from '../feed/target.js';
import { openWhole, type Finding, type Place, type ResultFile } from './index-segment.js';
import { RecordTrail, type Entry, type Step } from './record-changes.js';
import { findPlaces, listResults } from './record-index.js';
import { findRecordKey, type AskedKey, type RecordKey } from './record-key.js';
import type { RecordChange, RecordLife } from './record-reports.js';

/** A `RecordLife` whose records have kept their digits, and the order of their fields. */
export interface ExactLife extends Omit<RecordLife, 'record' | 'changes'> {
  record?: Fields;
  changes: (Step & Pick<RecordChange, 'file' | 'replay_of'>)[];
}

const MOST = { entries: 10_000, bytes: 32 << 20, similar: 10, gaps: 5 };
const REQUESTS_AT_ONCE = 16;
/** Within a load, the deletions are sent first. */
const ORDER = ['bad_row', 'deleted', 'refused', 'updated', 'created'];

/** What has happened to one record. `pairs` has a `field=value` for each part of the feed's key. */
export async function findRecordLife(
  services: Pick<StoreServices, 'store' | 'vault'>,
  feed: string,
  pairs: string[],
  limit = Infinity,
): Promise<ExactLife> {
  const key = await findRecordKey(services, feed);
  const life = await new Search(services.store, key, key.ask(pairs)).run();
  return { ...life, changes: life.changes.slice(-limit), more: life.changes.length > limit };
}

/** As a `RecordLife` in JSON. */
export function lifeAsJson({ record, changes, ...rest }: ExactLife): string {
  const joined = (plain: object, members: string) => `${JSON.stringify(plain).slice(0, -1)},${members}}`;
  const items = changes.map(({ before, after, ...step }) =>
    joined(step, `"before":${toJson(before ?? NULL)},"after":${toJson(after ?? NULL)}`),
  );
  return joined(rest, `"record":${toJson(record ?? NULL)},"changes":[${items.map((item) => `\n${item}`).join()}]`);
}

class Search {
  private readonly similar = new Map<string, string[]>();

  constructor(
    private readonly store: Store,
    private readonly key: RecordKey,
    private readonly asked: AskedKey,
  ) {}

  async run(): Promise<Omit<ExactLife, 'more'>> {
    const { store, key, asked } = this;
    const { feed, settings } = key;
    // In this order, a version that finishes meanwhile is pending or has results, and one that is removed is known to be.
    const pending = await pendingVersions(store, feed);
    const state = await new FeedJournal(store, feed).refresh();
    const listing = listResults(store, feed);
    const [files, finding] = await Promise.all([listing, findPlaces(store, feed, key, asked.hash, listing)]);
    const places = newestOf(finding);
    const entries = await this.readEntries(places);
    const versions = await this.describe(entries);

    const listed = new Set(files.map(({ at }) => at));
    const removedUntil = lastRemoved(state, listed);
    const unkeyedUntil = latest(finding.files.map(({ at, lacksKey }) => lacksKey && at));
    const unreadUntil = places.length < finding.places.length ? places[0]?.file.at : undefined;
    const missingUntil = latest([removedUntil, unkeyedUntil, unreadUntil]);

    const taken = entries.filter(({ kind }) => kind !== 'refused' && kind !== 'bad_row');
    // A record that no remaining version has changed is still among the loaded ones.
    const isTold = (taken.at(-1)?.at ?? '') > (missingUntil ?? '') || (!missingUntil && entries.some(isRefusal));
    const loaded = isTold ? undefined : await this.findLoaded(state.loaded, missingUntil);
    const [first] = taken;
    const start = first ? [first.before].find((record) => record && this.hasKey(record)) : loaded;
    const trail = new RecordTrail(
      this.circumstances(state, files, versions),
      missingUntil || !first ? start : undefined,
    );
    for (const entry of entries) await trail.add(entry);
    const isShared = trail.wasShared && !settings.append;
    const record = settings.append
      ? (trail.record ?? loaded)
      : !isTold
        ? loaded
        : isShared
          ? await this.findLoaded(state.loaded)
          : trail.record;

    const hasNoStart = Boolean(start) && !entries.some((entry) => isRefusal(entry) && entry.at < (first?.at ?? ''));
    const gaps = [
      removedUntil && removedNote(removedUntil, settings),
      unkeyedUntil &&
        `Up to ${unkeyedUntil}, the feed had records without ${quotedList(key.names)}. Its present key cannot find those.`,
      unreadUntil && `This key has too many changes for one answer. Those before ${unreadUntil} are left out.`,
      !missingUntil && hasNoStart && 'History does not have the version that created this record.',
    ].filter((note) => typeof note === 'string');
    const whole = gaps.length === 0;
    const named = (parts: string[]) => Object.fromEntries(key.names.map((name, at) => [name, parts[at]!]));
    return {
      feed,
      key: named(asked.spellings.map(([spelling]) => spelling!)),
      state: record ? 'exists' : first ? 'deleted' : whole ? 'never_loaded' : 'not_found',
      record,
      changes: trail.steps.map(({ at, ...step }) => {
        const version = versions.get(at);
        return { at, file: version ? (version.name ?? '') : null, replay_of: version?.original, ...step };
      }),
      whole,
      notes: [
        ...gaps,
        ...(isShared ? ['Several records had this key while the feed had another `key`. All are listed.'] : []),
        ...(entries.length === 0 && !record ? asked.misfits : []),
        ...unloadedNotes(state, pending, listed),
      ],
      similar: [...this.similar.values()].map(named),
    };
  }

  private hasKey(record: Fields): boolean {
    const likeness = this.key.compare(record, this.asked);
    if (likeness === 'similar' && this.similar.size < MOST.similar) {
      const parts = this.key.partsOf(record)!;
      this.similar.set(JSON.stringify(parts), parts);
    }
    return likeness === 'same';
  }

  private async readEntries(places: Place[]): Promise<Entry[]> {
    const read = await pLimit(REQUESTS_AT_ONCE).map(places, async ({ file: { at, kind }, start, length }) => {
      const line = await textOfStream(this.store.readRange(resultKey(this.key.feed, at, kind), start, start + length));
      return entryOf({ at, kind }, parseRecord(line));
    });
    return read
      .filter(({ before, after }) => [before, after].some((record) => record && this.hasKey(record)))
      .sort((one, other) => one.at.localeCompare(other.at) || ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind));
  }

  /** The metadata of the entries' raw versions. A feed's files mostly have one extension, which spares a listing for each. */
  private async describe(entries: Entry[]): Promise<Map<Timestamp, Metadata | undefined>> {
    const { store } = this;
    const prefix = historyPrefix('raw', this.key.feed);
    let extension: string | undefined;
    const describeOne = async (at: Timestamp) => {
      const guessed = extension !== undefined && (await store.stat(prefix + at + extension));
      if (guessed) return [at, guessed.metadata] as const;
      const [raw] = await store.listAll(prefix + at, { limit: 1 });
      extension = raw?.key.slice(prefix.length + at.length) ?? extension;
      return [at, raw && (await store.stat(raw.key))?.metadata] as const;
    };
    const [first, ...others] = new Set(entries.map(({ at }) => at));
    return new Map(
      first ? [await describeOne(first), ...(await pLimit(REQUESTS_AT_ONCE).map(others, describeOne))] : [],
    );
  }

  private circumstances({ loaded }: FeedState, files: ResultFile[], versions: Map<Timestamp, Metadata | undefined>) {
    const { store } = this;
    const { feed, settings } = this.key;
    const ignored = ignoredPaths(ignoredFields(settings));
    return {
      isAppended: Boolean(settings.append),
      isSnapshot: !addsOnly(settings),
      hasKey: (record: Fields) => this.hasKey(record),
      differences: (before: Fields, after: Fields) =>
        changedFields(spanOf(before), spanOf(after), ignored, Boolean(loaded?.memory.isXml)),
      isVersion: (at: Timestamp) => Boolean(versions.get(at)),
      async isReload(at: Timestamp) {
        const size = (kind: string) => files.find((file) => file.at === at && file.kind === kind)?.size ?? 0;
        return size('created') + size('error') >= ((await store.stat(jsonKey(feed, at)))?.size ?? 0);
      },
    };
  }

  /** The record as the target has it, by the records that the next version is compared with. */
  private async findLoaded(loaded: Loaded | undefined, missingUntil = ''): Promise<Fields | undefined> {
    if (!loaded) return undefined;
    const { store, key, asked } = this;
    if (loaded.refused) {
      const input = Readable.from(await openWhole(store, loaded.refused.changesKey));
      for await (const line of createInterface({ input, crlfDelay: Infinity })) {
        const { before, after } = parseChange(line);
        if (!this.hasKey(parseRecord(after || before))) continue;
        input.destroy();
        return before ? parseRecord(before) : undefined;
      }
    }
    for (const object of await loadedObjects(store, key.feed, loaded, missingUntil)) {
      const records: Fields[] = [];
      await key.hashLines(await openWhole(store, object), 'record', (hash, _position, lines, start, end) => {
        if (hash === asked.hash) records.push(parseRecord(lines.toString('utf8', start, end)));
      });
      const found = records.find((record) => this.hasKey(record));
      if (found) return found;
    }
    return undefined;
  }
}

/** Newest first. Under `append`, only the files whose results are missing, as far as retention has left their records. */
async function loadedObjects(store: Store, feed: string, loaded: Loaded, missingUntil: Timestamp): Promise<string[]> {
  if (loaded.keyedBy !== APPENDED) {
    const layers = (loaded.layers && (await store.getJson<Layer[]>(loaded.layers.listKey))) ?? [];
    const older = layers.map(({ prefix }) => `${prefix}records`).reverse();
    return [loaded.recordsKey ?? jsonKey(feed, loaded.at), loaded.keptKey ?? [], older].flat();
  }
  if (!missingUntil) return [];
  const prefix = historyPrefix('json', feed);
  const stored = new Set((await store.listAll(prefix)).map(({ key }) => key));
  return (await readBatches(store, feed, loaded))
    .filter(({ id, recordsKey }) => id <= missingUntil && (stored.has(recordsKey) || !recordsKey.startsWith(prefix)))
    .map(({ recordsKey }) => recordsKey)
    .reverse();
}

const isRefusal = ({ kind }: Entry): boolean => kind === 'refused';

const latest = (times: (Timestamp | undefined)[]): Timestamp | undefined =>
  times
    .filter((at) => at !== undefined)
    .sort()
    .at(-1);

/** Release 0.1.0 did not note what it removed. A version that was finished and has no results shows that. */
const lastRemoved = ({ finishedBefore, finished }: FeedState, listed: Set<Timestamp>): Timestamp | undefined =>
  latest([
    finishedBefore && timestampOf(Date.parse(finishedBefore) - 1_000),
    finished.findLast((at) => !listed.has(at)),
  ]);

/** As many as one answer holds, oldest first. */
function newestOf({ places }: Finding): Place[] {
  const sorted = places.toSorted((one, other) => one.file.at.localeCompare(other.file.at) || one.start - other.start);
  const [newest = []] = inLots(sorted.slice(-MOST.entries).reverse(), MOST.bytes, ({ length }) => length);
  return newest.reverse();
}

function entryOf({ at, kind }: Pick<ResultFile, 'at' | 'kind'>, item: Fields): Entry {
  if (kind === 'created') return { at, kind, after: item };
  if (kind === 'deleted') return { at, kind, before: item };
  const recordUnder = (name: string) => item.get(name) as Fields;
  if (kind === 'updated')
    return { at, kind, before: recordUnder('before'), after: recordUnder('after'), changed: item.get('changed') as [] };
  return {
    at,
    kind: item.get('stage') === 'load' ? 'refused' : 'bad_row',
    after: recordUnder('record'),
    reason: textOf(item.get('reason')),
    hasLine: item.get('line') !== NULL,
  };
}

function spanOf(record: Fields): Span {
  const bytes = Buffer.from(toJson(record));
  return { bytes, view: viewOf(bytes), start: 0, end: bytes.length };
}

const removedNote = (until: Timestamp, { append }: ReadSettings): string =>
  `Versions up to ${until} have been removed, so changes until then may be missing.` +
  (append ? ' The target may still have rows of those files.' : '');

/** The files that may have the record although no result file does. */
function unloadedNotes({ gaps, block, finished }: FeedState, pending: Timestamp[], listed: Set<Timestamp>): string[] {
  const unloaded = [...gaps, ...(block ? [block] : [])];
  const notes = unloaded.slice(-MOST.gaps).map(({ at, failure, file }) => {
    const version = `The version ${at}${file ? ` (${file.name})` : ''}`;
    if (failure.type === 'PartlyLoaded') return `${version} was loaded only in part.`;
    const cause = isHold(failure) ? 'is held' : failure.type === 'FileOutOfOrder' ? 'came late' : 'could not be loaded';
    return `${version} ${cause}, so its changes are not in this answer.`;
  });
  if (unloaded.length > MOST.gaps)
    notes.push(`The status lists ${counted(unloaded.length - MOST.gaps, 'more version')} with such a problem.`);
  const waiting = pending.filter((at) => at !== block?.at && !finished.includes(at) && !listed.has(at));
  if (waiting.length > 0)
    notes.push(`This answer lacks ${counted(waiting.length, 'version')} still to be loaded, from ${waiting[0]} on.`);
  return notes;
}
