import { sumOf } from '../../domain/grouping.js';
import { INTERNAL, PENDING, pendingPrefix } from '../../domain/layout.js';
import type { Window } from './windows.js';

/** Where a firehose keeps things in the bucket. */

export const HOMES = `${INTERNAL}firehoses/`;
export const homePrefix = (id: string): string => `${HOMES}${id}/`;
export const ledgerPrefix = (id: string): string => `${homePrefix(id)}ledger/`;
/** The content of files, from their seal to the end of their retention. Names start with the time of writing. */
export const blobsPrefix = (id: string): string => `${homePrefix(id)}blobs/`;
export const receiptsPrefix = (id: string): string => `${homePrefix(id)}receipts/`;
export const keySetsPrefix = (id: string): string => `${homePrefix(id)}keys/`;

/** Messages wait for their window under `aggregate`; documents are taken at once by `deliver`. */
export const INTAKE_LANES = ['messages', 'documents'] as const;
export type IntakeLane = (typeof INTAKE_LANES)[number];
export const DRAINER_OF = { messages: 'aggregate', documents: 'deliver' } as const;
export const lanePrefix = (id: string, lane: IntakeLane): string => pendingPrefix(DRAINER_OF[lane], id);

/** Empty objects: under `messages` each asks for a flush, under `documents` each says that the outbox has files. */
export const notesPrefix = (id: string, lane: IntakeLane): string => `${lanePrefix(id, lane)}notes/`;
/** Marks a note which says that files of about this size are being made. It is stored, so it must not change. */
export const expectedBytesSuffix = (bytes: number): string => `.foretells-${bytes}`;
export const expectedBytesIn = (notes: string[]): number =>
  sumOf(notes, (key) => Number(/\.foretells-(\d+)$/.exec(key)?.[1] ?? 0));
/** Marks a note which says that this source has files to forward. It is stored, so it must not change. */
export const sourceSuffix = (source: string): string => `.from-${source}.source`;
export const sourceIn = (note: string): string | undefined => /\.from-(.+)\.source$/.exec(nameIn(note))?.[1];
/** Segments that compaction has joined. */
export const runsPrefix = (id: string): string => `${lanePrefix(id, 'messages')}runs/`;
export const segmentsPrefix = (id: string, lane: IntakeLane): string => `${lanePrefix(id, lane)}segments/`;

export const sortable = (number: number): string => String(number).padStart(14, '0');

/** What is sealed together: one window, under one revision of the file settings. Documents have an empty window. */
export interface Batch extends Window {
  revision: string;
}

/** A stored segment or run. */
export interface Stored extends Batch {
  key: string;
  bytes: number;
  count: number;
  /** When its oldest request was accepted. */
  acceptedMs: number;
}

/** Below this, the requests that read and remove a segment cost more than its bytes, so compaction shortens the seal. */
export const SMALL_SEGMENT_BYTES = 400_000;

export const bytesOf = (sources: Stored[]): number => sumOf(sources, ({ bytes }) => bytes);

/** One writer stores its segments one at a time, each with a greater `sequence`. Its key tells all this. */
export interface Segment extends Stored {
  writer: string;
  sequence: number;
  /** The last segment of this batch that its writer had stored, if any. It shows when a listing has left one out. */
  previous?: Pick<Segment, 'sequence' | 'acceptedMs'>;
}

/** No other segment's name starts with this. */
export const segmentNameStart = ({ acceptedMs, sequence, writer }: Omit<Segment, 'key' | 'bytes'>): string =>
  [sortable(acceptedMs), sortable(sequence), writer].join('-');

export function segmentName(segment: Omit<Segment, 'key' | 'bytes'>): string {
  const { startMs, endMs, revision, count, previous } = segment;
  const link = previous ? [previous.sequence, previous.acceptedMs] : [];
  return [segmentNameStart(segment), startMs, endMs, revision, count, ...link].join('-');
}

export function segmentAt(key: string, bytes: number): Segment {
  const [acceptedMs, sequence, writer = '', startMs, endMs, revision = '', count, ...link] = nameIn(key).split('-');
  return {
    key,
    bytes,
    writer,
    revision,
    acceptedMs: Number(acceptedMs),
    sequence: Number(sequence),
    startMs: Number(startMs),
    endMs: Number(endMs),
    count: Number(count),
    previous: link.length > 0 ? { sequence: Number(link[0]), acceptedMs: Number(link[1]) } : undefined,
  };
}

export const nameIn = (key: string): string => key.slice(key.lastIndexOf('/') + 1);
/** Blobs and receipts are named for a time, runs and key sets for the version of the lane that they build on. */
export const numberIn = (key: string): number => Number.parseInt(nameIn(key));

export const batchOf = ({ endMs, revision }: Batch): string => `${endMs}-${revision}`;
export const streamOf = (segment: Segment): string => `${segment.writer}-${batchOf(segment)}`;
export const writerOf = (stream: string): string => stream.slice(0, stream.indexOf('-'));

export const isSegmentKey = (key: string): boolean =>
  INTAKE_LANES.some((lane) => key.startsWith(segmentsPrefix(key.slice(PENDING.length).split('/')[1] ?? '', lane)));
