import { s3Error } from './minio-client.js';

/** S3 takes at most 5 GiB in one PUT or copy. */
export const PART_BYTES = 2 * 2 ** 30;

/** The requests of one multipart upload. Each is given the query that names the upload, or its part. */
export interface MultipartSteps {
  sendPart(start: number, end: number, query: string): Promise<{ etag?: string; crc32?: string }>;
  /** minio-js's own call for this takes no condition, and leaves out the checksums that the store asks for again. */
  join(query: string, body: string): Promise<unknown>;
  abort(): Promise<unknown>;
}

export const uploadQuery = (uploadId: string): string => `uploadId=${encodeURIComponent(uploadId)}`;

/** Sends the parts of an upload that has begun, and joins them. After a failure it leaves no parts behind, if it can. */
export async function sendInParts(
  uploadId: string,
  size: number,
  partBytes: number,
  steps: MultipartSteps,
): Promise<void> {
  const query = uploadQuery(uploadId);
  try {
    let parts = '';
    for (let start = 0, part = 1; start < size; start += partBytes, part++) {
      const { etag, crc32 } = await steps.sendPart(
        start,
        Math.min(size, start + partBytes),
        `partNumber=${part}&${query}`,
      );
      const checksum = crc32 ? `<ChecksumCRC32>${crc32}</ChecksumCRC32>` : '';
      parts += `<Part><PartNumber>${part}</PartNumber><ETag>${etag}</ETag>${checksum}</Part>`;
    }
    await steps.join(
      query,
      `<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">${parts}</CompleteMultipartUpload>`,
    );
  } catch (error) {
    await steps.abort().catch(() => {});
    throw error;
  }
}

/** A copy or a join that fails late still answers 200. Returns the reply if it holds the element `result`. */
export function requireResult(reply: string, result: string): string {
  if (reply.includes(`<${result}`)) return reply;
  const code = /<Code>(\w+)</.exec(reply)?.[1];
  throw code ? s3Error(code, 'it failed after it had begun') : new Error('the reply ended before its result');
}
