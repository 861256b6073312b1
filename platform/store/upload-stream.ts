import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { BucketRequests } from './bucket-requests.js';
import { CHECKSUM_HEADER } from './checksums.js';
import { PART_BYTES, requireResult, sendInParts } from './multipart.js';

/**
 * Gives the bytes from `start` up to but not including `end`, and may take its time. It is called again for a retry. The
 * store holds at most three chunks at a time.
 */
export type ByteSource = (start: number, end: number) => AsyncIterable<Uint8Array>;

/** S3 cuts a PUT that is idle for 20 s. */
const LONGEST_PAUSE_MS = 10_000;
/** If the first chunk takes longer, the source is too slow for uploading while it downloads. */
const FIRST_CHUNK_MS = 1_000;

/** Up to this size, a stream costs more than the bytes do. */
const ONE_PIECE_BYTES = 64 << 10;

class SourcePaused extends Error {}

/** In one request if it fits, and otherwise in parts. minio-js's own upload would hold each part in memory. */
export async function uploadStream(
  requests: BucketRequests,
  { key, size, headers }: { key: string; size: number; headers: Record<string, string> },
  source: ByteSource,
  partBytes = PART_BYTES,
): Promise<void> {
  const { client, settings } = requests;
  if (size <= ONE_PIECE_BYTES) {
    await requests.retrying(key, async () => requests.upload(key, await gather(source, size), headers));
    return;
  }
  const uploadFrom = (start: number, parts: { headers?: typeof headers; query?: string }) => {
    const end = Math.min(size, start + partBytes);
    return requests.retrying(key, () =>
      withoutPauses(source, start, end, (chunks) => requests.uploadChunks(key, chunks, end - start, parts)),
    );
  };
  if (size <= partBytes) {
    await uploadFrom(0, { headers });
    return;
  }

  const uploadId = await requests.retrying(key, () =>
    client.initiateNewMultipartUpload(settings.bucket, key, { ...headers, 'x-amz-checksum-algorithm': 'CRC32' }),
  );
  await sendInParts(uploadId, size, partBytes, {
    async sendPart(start, _, query) {
      const reply = await uploadFrom(start, { query });
      return { etag: reply.etag, crc32: reply[CHECKSUM_HEADER]?.toString() };
    },
    join: (query, body) =>
      requests.retrying(key, async () => {
        const reply = await requests.send('POST', key, {
          headers: { 'content-length': String(body.length) },
          query,
          body,
        });
        requireResult(await text(reply), 'CompleteMultipartUploadResult');
      }),
    abort: () =>
      requests
        .with({ signal: AbortSignal.timeout(LONGEST_PAUSE_MS) })
        .client.abortMultipartUpload(settings.bucket, key, uploadId),
  });
}

async function gather(source: ByteSource, size: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  // A source may use a chunk's memory again.
  for await (const chunk of source(0, size)) chunks.push(Buffer.from(chunk));
  const body = Buffer.concat(chunks);
  if (body.length !== size) throw new Error(`the body has ${body.length} bytes, and not ${size}`);
  return body;
}

/**
 * Uploads while the source is still growing. If the source pauses for too long, the request is aborted before the store
 * would cut it. The range is then sent again once its last byte exists.
 */
async function withoutPauses<Reply>(
  source: ByteSource,
  start: number,
  end: number,
  upload: (chunks: AsyncIterable<Uint8Array>) => Promise<Reply>,
): Promise<Reply> {
  const chunks = source(start, end)[Symbol.asyncIterator]();
  async function* keepingUp(first: IteratorResult<Uint8Array>): AsyncGenerator<Uint8Array> {
    for (let next = first; !next.done; next = await nextWithin(chunks, LONGEST_PAUSE_MS)) yield next.value;
  }
  try {
    return await upload(keepingUp(await nextWithin(chunks, FIRST_CHUNK_MS)));
  } catch (error) {
    if (!(error instanceof SourcePaused)) throw error;
  } finally {
    // Not awaited: a source that is waiting ends only after its wait.
    chunks.return?.().catch(() => {});
  }
  await Readable.from(source(end - 1, end)).toArray();
  return upload(source(start, end));
}

function nextWithin<Chunk>(chunks: AsyncIterator<Chunk>, limitMs: number): Promise<IteratorResult<Chunk>> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new SourcePaused()), limitMs);
    void chunks
      .next()
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

/** Lets an upload start before its object may appear: the last byte is sent only after `turn` resolves. */
export function holdingLastByte(source: ByteSource, size: number, turn: Promise<unknown>): ByteSource {
  // It is awaited only at the last byte, which an upload that fails earlier never reaches.
  turn.catch(() => {});
  return async function* (start, end) {
    if (end < size) return yield* source(start, end);
    if (start < size - 1) yield* source(start, size - 1);
    await turn;
    yield* source(size - 1, size);
  };
}
