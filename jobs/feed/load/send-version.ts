import { createReadStream } from 'node:fs';
import { stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { DateTime } from 'luxon';
import type { Rows } from '../../../connectors/contracts/input.js';
import { failureOf, isFailure, QuaysideError } from '../../../domain/failures.js';
import { jsonKey, type Timestamp } from '../../../domain/layout.js';
import { NO_COUNTS } from '../../../domain/outcome.js';
import { COMMA, LF, OPEN_OBJECT } from '../../../formats/ascii.js';
import { wholeLines } from '../../../formats/file-chunks.js';
import type { ColumnType } from '../../../formats/firehose/column-type.js';
import { declaredType, type QueryMemory } from '../../../formats/sql/query-memory.js';
import type { Services } from '../../../platform/services.js';
import { findFirehose, type Firehose } from '../../firehose/firehoses.js';
import { fileSettingsOf } from '../../firehose/schema.js';
import { sendRows, type RowsToSend } from '../../firehose/seal/seal-rows.js';
import { dateInName } from '../../sources/file-patterns.js';
import { declaredFeeds } from '../../sources/source-feeds.js';
import { listSources } from '../../sources/stored-sources.js';
import { FeedWork } from '../feed-work.js';
import { feedAt } from '../guards.js';
import { hasNoPlan, isSameTarget, type Loaded } from '../state.js';
import { firehoseForVersions, presentFields, targetIdentity } from '../target.js';
import type { TargetCheck } from './check-target.js';
import { fetchLoaded, wholeBaseline } from './fetch-baseline.js';
import { doubtsAfter, noteInLine } from './plan-load.js';

// With `records: all`, a load has no plan. One step puts the whole version in the outbox, and repeating it adds nothing.

interface Sending {
  /** The same for every attempt at this load, and for no other load of the feed. */
  id: string;
  at: Timestamp;
  /** The partner's file, and when it first came. */
  name: string;
  cameAt: Timestamp;
  /** A JSON array with a record on each line. */
  path: string;
  memory: QueryMemory;
}

const CHUNK_BYTES = 1 << 20;
/** What follows the day in a date, for each kind of column. */
const DATE_ENDINGS = { date: '"', timestamp: 'T[\\d:.]+"', instant: 'T[\\d:.]+[Z+-]' } as const;

/** Resolves to whether it made a file. Throws `BadData` if the firehose's layout cannot hold a value, and sends nothing. */
export async function sendVersion(work: FeedWork, sending: Sending, records: number): Promise<boolean> {
  const { services, feed, signal } = work;
  const firehoseId = firehoseForVersions(work.settings)!;
  const firehose = await findFirehose(services.vault, firehoseId);
  if (!firehose || firehose.deletedMs)
    throw new QuaysideError('LoadRefused', `There is no firehose with the id "${firehoseId}". Check load.firehose.`);
  await sendRows(services, firehose, [await rowsOf(work, firehose, sending)], signal).catch((error: unknown) => {
    if (!isFailure(error, 'BadData')) throw error;
    const advice = `Nothing was sent. If the file is wrong, have the partner send it again. If the firehose's layout is, correct it, and run \`quayside replay ${feedAt(feed, sending.at)}\`.`;
    const cause = failureOf(error).message.replace(/\.?$/, '.');
    throw new QuaysideError('BadData', `${sending.name} does not fit the firehose ${firehoseId}: ${cause} ${advice}`);
  });
  return records > 0 || fileSettingsOf(firehose.config).when_empty === 'send';
}

/** Whether the delivered name shows the date in this name, so that a late file cannot pass for the newest. */
export async function keepsDateOf({ services, settings }: FeedWork, name: string): Promise<boolean> {
  const firehose = await findFirehose(services.vault, firehoseForVersions(settings)!);
  return Boolean(
    firehose && dateInName(settings.match, name) && fileSettingsOf(firehose.config).path.includes('{date'),
  );
}

async function rowsOf(
  work: FeedWork,
  firehose: Firehose,
  { id, at, name, cameAt, path, memory }: Sending,
): Promise<RowsToSend> {
  const columns = presentFields(memory);
  const named = dateInName(work.readSettings.match, name);
  // A name's date has no zone. It is read in the firehose's, so that the delivered name shows the same date.
  const zone = fileSettingsOf(firehose.config).timezone;
  return {
    key: `${work.feed} ${id}`,
    label: at.replaceAll(':', '-'),
    version: { feed: work.feed, at },
    columns,
    types: await typesOf(work, columns, memory, path),
    dateMs: named ? DateTime.fromISO(named, { zone }).toMillis() : Date.parse(cameAt),
    open: () => recordLines(path),
  };
}

const recordsKeyOf = (feed: string, { added, recordsKey, at }: Loaded): string =>
  added?.batches.at(-1)?.recordsKey ?? recordsKey ?? jsonKey(feed, at);

const sendingOf = ({ turn }: FeedWork, { at, file, memory }: Loaded, path: string): Sending => ({
  id: `turn ${turn}`,
  at,
  name: file?.name ?? '',
  cameAt: file?.cameAt ?? at,
  path,
  memory,
});

/** The first records of the last loaded version, of the first feed that sends its versions to `firehose`. */
export async function previewVersion(services: Services, firehose: Firehose, mostRows: number, signal: AbortSignal) {
  const feeds = (await listSources(services.vault)).flatMap(declaredFeeds);
  let rows: Rows | undefined;
  for (const { name } of feeds.filter(({ settings }) => firehoseForVersions(settings) === firehose.id)) {
    await FeedWork.with(services, name, { signal, showProgress: () => {} }, async (work) => {
      const { loaded } = work.journal.state;
      const stored = loaded && (await work.store.openStream(recordsKeyOf(name, loaded)));
      if (!stored) return;
      const lines: Buffer[] = [];
      for await (const line of wholeLines(stored, 0))
        if (line[0] === OPEN_OBJECT && lines.push(line) === mostRows) break;
      const path = join(work.folder, 'first');
      await writeFile(path, ['[\n', ...lines, ']\n']);
      rows = { ...(await rowsOf(work, firehose, sendingOf(work, loaded, path))), open: () => Readable.from(lines) };
    });
    if (rows) break;
  }
  return rows;
}

/** Sends the last loaded version to a firehose that is new to the feed, or after `--reload`. */
export async function resendLoaded(work: FeedWork, loaded: Loaded, next: Loaded, { resend }: TargetCheck) {
  const { feed, folder, settings } = work;
  const target = targetIdentity(settings);
  const hasBaseline = Boolean(loaded.indexKey) && !isSameTarget(loaded.target, target);
  const baseline = hasBaseline ? await wholeBaseline(work, loaded, await fetchLoaded(work, loaded)) : undefined;
  const doubts = await doubtsAfter(work, loaded, baseline);
  const mended = { ...next, target, ignored: settings.ignore, refused: undefined };
  if (resend !== 'created') return noteInLine(work, mended, doubts);

  const { file, added, versionRecords } = loaded;
  const sending = sendingOf(work, loaded, await work.fetch(recordsKeyOf(feed, loaded), join(folder, 'resent')));
  const records = added?.batches.at(-1)?.records ?? versionRecords;
  const result = await sendVersion(work, sending, records).then(
    (sent) => ({ sent, failure: undefined }),
    (error: unknown) =>
      isFailure(error, 'BadData') ? { sent: undefined, failure: failureOf(error) } : Promise.reject(error),
  );
  const [{ sent, failure }, received] = [result, loaded.replayOf ?? loaded.at];
  const outcome = { ...NO_COUNTS, at: await work.takeTimestamp(), kind: 'retry', records } as const;
  // A failure leaves a gap, and must not hold up the next version.
  const gap = failure ? { at: outcome.at, failure, file, replayOf: received } : undefined;
  await work.finish(
    [{ ...outcome, ...result }],
    { loaded: mended, doubts, gap, sentVersion: sent ? received : undefined },
    hasNoPlan,
  );
}

/** Leaves out the array's brackets and commas. */
async function* recordLines(path: string): AsyncGenerator<Buffer> {
  const [start, end] = ['[\n'.length, (await stat(path)).size - ']\n'.length];
  if (end <= start) return;
  const bytes = createReadStream(path, { start, end: end - 1, highWaterMark: CHUNK_BYTES });
  for await (const chunk of wholeLines(bytes, CHUNK_BYTES)) {
    let length = 0;
    for (let from = 0, to; (to = chunk.indexOf(LF, from)) >= 0; from = to + 1) {
      const count = to - from - (chunk[to - 1] === COMMA ? 1 : 0);
      chunk.copyWithin(length, from, from + count);
      length += count;
      chunk[length++] = LF;
    }
    yield chunk.subarray(0, length);
  }
}

async function typesOf(work: FeedWork, columns: string[], memory: QueryMemory, path: string) {
  // A query calls a field text if it knows nothing else of it, although the field may hold any JSON value.
  const ofQuery = (name: string) => (memory.types?.[name] === 'text' ? undefined : memory.types?.[name]);
  const declared = columns.map((name) => (memory.types ? ofQuery(name) : declaredType(work.readSettings, name)));
  if (!declared.some(Boolean)) return undefined;
  const kindOfDate = await kindsOfDates(
    columns.filter((_, place) => declared[place] === 'date'),
    path,
  );
  return declared.map((type, place): ColumnType | undefined => {
    if (type === 'date') return { kind: kindOfDate.get(columns[place]!)! };
    return type && { kind: type === 'number' ? 'decimal' : type };
  });
}

/** A feed's `date` may have a time, and an offset. A column that mixes these is text, so that no value loses a part. */
async function kindsOfDates(names: string[], path: string) {
  const tests = names.map((name) => {
    const field = Buffer.from(JSON.stringify(name)).toString('hex').replace(/../g, '\\x$&');
    return Object.entries(DATE_ENDINGS).map(([kind, ending]) => ({
      kind: kind as keyof typeof DATE_ENDINGS,
      pattern: new RegExp(`${field}:"[\\d-]{10}${ending}`),
      isFound: false,
    }));
  });
  for await (const chunk of names.length > 0 ? wholeLines(createReadStream(path), CHUNK_BYTES) : []) {
    const text = chunk.toString('latin1');
    for (const test of tests.flat()) test.isFound ||= test.pattern.test(text);
  }
  return new Map(
    names.map((name, place) => {
      const [first, other] = tests[place]!.filter(({ isFound }) => isFound);
      return [name, other ? 'text' : (first?.kind ?? 'date')] as const;
    }),
  );
}
