import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { resultKey, type ResultKind, type Timestamp } from '../../domain/layout.js';
import type { Store } from '../../platform/store/store.js';
import type { LineKind, RecordKey } from './record-key.js';

/*
 * A segment says where the records of some result files are, and holds no rows. Its head is a table of buckets, and the
 * list of files as JSON. The entries follow, by bucket. A lookup reads the head, and the one bucket of its key's hash.
 */

export interface ResultFile {
  at: Timestamp;
  kind: ResultKind;
  size: number;
}

export interface IndexedFile extends ResultFile {
  /** Some of its records have none of the key's fields. */
  lacksKey?: true;
}

/** A line that may be about the record: other keys can have the same hash. */
export interface Place {
  file: ResultFile;
  start: number;
  length: number;
}

/** What a segment says about one hash. */
export interface Finding {
  files: IndexedFile[];
  places: Place[];
}

export interface Segment {
  bytes: Buffer;
  headBytes: number;
}

const BUCKET_BITS = 10;
const BUCKETS = 1 << BUCKET_BITS;
/** For each bucket: the number of its first entry, its count, and the checksum of its entries. */
const ROW_BYTES = 12;
/** The head starts with a checksum of its rest. */
const TABLE_START = 4;
const TABLE_END = TABLE_START + BUCKETS * ROW_BYTES;
/** The hash, the line's length, its start, and the number of its file. */
const ENTRY = { hash: 0, length: 4, start: 8, file: 14, bytes: 16 };
const BLOCK_BYTES = ENTRY.bytes << 16;
const FILES_AT_ONCE = 4;
const LINE_KINDS: Record<ResultKind, LineKind> = {
  created: 'record',
  deleted: 'record',
  updated: 'update',
  error: 'error',
};

const bucketOf = (hash: number): number => hash >>> (32 - BUCKET_BITS);
const rowOf = (bucket: number): number => TABLE_START + bucket * ROW_BYTES;

/** Reads each file once. */
export async function buildSegment(store: Store, feed: string, key: RecordKey, files: ResultFile[]): Promise<Segment> {
  const blocks: Buffer[] = [];
  const counts = new Uint32Array(BUCKETS);
  let used = BLOCK_BYTES;
  const listed = await pLimit(FILES_AT_ONCE).map(files, async ({ at, kind, size }, number): Promise<IndexedFile> => {
    const body = await openWhole(store, resultKey(feed, at, kind));
    const isKeyed = await key.hashLines(body, LINE_KINDS[kind], (hash, position, _lines, start, end) => {
      if (used === BLOCK_BYTES) [used] = [0, blocks.push(Buffer.allocUnsafe(BLOCK_BYTES))];
      const block = blocks.at(-1)!;
      block.writeUInt32LE(hash, used + ENTRY.hash);
      block.writeUInt32LE(end - start, used + ENTRY.length);
      block.writeUIntLE(position, used + ENTRY.start, ENTRY.file - ENTRY.start);
      block.writeUInt16LE(number, used + ENTRY.file);
      used += ENTRY.bytes;
      counts[bucketOf(hash)]!++;
    });
    return { at, kind, size, lacksKey: isKeyed ? undefined : true };
  });
  if (blocks.length > 0) blocks.push(blocks.pop()!.subarray(0, used));
  return encode(listed, blocks, counts);
}

export async function openWhole(store: Store, key: string): Promise<AsyncIterable<Buffer>> {
  const body = await store.openStream(key);
  if (body) return body;
  throw new QuaysideError('StoreUnavailable', `${key} was removed during the search. Search again.`);
}

async function encode(files: IndexedFile[], blocks: Buffer[], counts: Uint32Array): Promise<Segment> {
  const list = JSON.stringify(files);
  const headBytes = TABLE_END + list.length;
  const ends = new Uint32Array(BUCKETS);
  for (let bucket = 1; bucket < BUCKETS; bucket++) ends[bucket] = ends[bucket - 1]! + counts[bucket - 1]!;
  const bytes = Buffer.alloc(headBytes + (ends.at(-1)! + counts.at(-1)!) * ENTRY.bytes);
  for (const block of blocks) {
    for (let from = 0; from < block.length; from += ENTRY.bytes) {
      const to = headBytes + ends[bucketOf(block.readUInt32LE(from + ENTRY.hash))]!++ * ENTRY.bytes;
      for (let word = 0; word < ENTRY.bytes; word += 4) bytes.writeInt32LE(block.readInt32LE(from + word), to + word);
    }
    await nextTurn();
  }
  for (const [bucket, count] of counts.entries()) {
    const first = ends[bucket]! - count;
    const entries = bytes.subarray(headBytes + first * ENTRY.bytes, headBytes + ends[bucket]! * ENTRY.bytes);
    [first, count, crc32(entries)].forEach((word, at) => bytes.writeUInt32LE(word, rowOf(bucket) + 4 * at));
  }
  bytes.write(list, TABLE_END);
  bytes.writeUInt32LE(crc32(bytes.subarray(TABLE_START, headBytes)));
  return { bytes, headBytes };
}

/** The start of a segment. */
export class SegmentHead {
  readonly files: IndexedFile[];

  private constructor(private readonly bytes: Buffer) {
    this.files = JSON.parse(bytes.toString('utf8', TABLE_END)) as IndexedFile[];
  }

  /** Nothing if the bytes are damaged. */
  static of(bytes: Buffer): SegmentHead | undefined {
    const isSound = bytes.length > TABLE_END && bytes.readUInt32LE() === crc32(bytes.subarray(TABLE_START));
    return isSound ? new SegmentHead(bytes) : undefined;
  }

  /** `read` gives a range of the segment. Resolves to nothing if that is damaged. */
  async find(
    hash: number,
    read: (start: number, end: number) => AsyncIterable<Buffer> | Buffer,
  ): Promise<Finding | undefined> {
    const { bytes, files } = this;
    const [first, count, checksum] = [0, 4, 8].map((at) => bytes.readUInt32LE(rowOf(bucketOf(hash)) + at));
    if (!count) return { files, places: [] };
    const start = bytes.length + first! * ENTRY.bytes;
    const range = read(start, start + count * ENTRY.bytes);
    const entries = Buffer.isBuffer(range) ? range : await buffer(range);
    if (crc32(entries) !== checksum) return undefined;
    const places: Place[] = [];
    for (let at = 0; at < entries.length; at += ENTRY.bytes)
      if (entries.readUInt32LE(at + ENTRY.hash) === hash)
        places.push({
          file: files[entries.readUInt16LE(at + ENTRY.file)]!,
          start: entries.readUIntLE(at + ENTRY.start, ENTRY.file - ENTRY.start),
          length: entries.readUInt32LE(at + ENTRY.length),
        });
    return { files, places };
  }
}
