import { Readable } from 'node:stream';
import type { BucketRequests } from './bucket-requests.js';

/**
 * Gives the bytes from `start` up to but not including `end`. It is called again for a retry. The store holds at most
 * three chunks at a time.
 */
export type ByteSource = (start: number, end: number) => AsyncIterable<Uint8Array>;

/** S3 takes at most 5 GiB in one PUT or copy. */
export const PART_BYTES = 2 * 2 ** 30;

/** In one request if it fits, and otherwise in parts. minio-js's own upload would hold each part in memory. */
export async function uploadStream(
  requests: BucketRequests,
  { key, size, headers }: { key: string; size: number; headers: Record<string, string> },
  source: ByteSource,
): Promise<void> {
  const { client, settings, patience } = requests;
  const uploadFrom = (start: number, parts: { headers?: typeof headers; query?: string }) =>
    requests.retrying(key, () => {
      const end = Math.min(size, start + PART_BYTES);
      const body = Readable.from(source(start, end), { highWaterMark: 1, signal: patience.signal });
      return requests.upload(key, end - start, { ...parts, body });
    });
  if (size <= PART_BYTES) {
    await uploadFrom(0, { headers });
    return;
  }

  const uploadId = await requests.retrying(key, () => client.initiateNewMultipartUpload(settings.bucket, key, headers));
  try {
    const parts: { part: number; etag?: string }[] = [];
    for (let start = 0, part = 1; start < size; start += PART_BYTES, part++) {
      const query = `partNumber=${part}&uploadId=${encodeURIComponent(uploadId)}`;
      parts.push({ part, etag: await uploadFrom(start, { query }) });
    }
    await requests.retrying(key, () => client.completeMultipartUpload(settings.bucket, key, uploadId, parts));
  } catch (error) {
    await client.abortMultipartUpload(settings.bucket, key, uploadId).catch(() => {});
    throw error;
  }
}
