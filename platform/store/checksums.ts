import { crc32 } from 'node:zlib';

/**
 * S3 refuses a write without a checksum where Object Lock is on. Of those that it takes, CRC32 is the cheapest, and may
 * follow the body, so a stream is read only once.
 */
export const CHECKSUM_HEADER = 'x-amz-checksum-crc32';
export const TRAILER_HEADER = 'x-amz-trailer';

/** S3 wants at least 8 KiB in a frame, and MinIO holds a whole one in memory. */
const FRAME_BYTES = 512 << 10;

function encode(crc: number): string {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(crc);
  return bytes.toString('base64');
}

export const checksumOf = (body: Buffer | string): string => encode(crc32(body));

const frameHead = (bytes: number): string => `${bytes.toString(16)}\r\n`;
const frameLength = (bytes: number): number => (bytes > 0 ? frameHead(bytes).length + bytes + 2 : 0);
const trailer = (crc: number): string => `${frameHead(0)}${CHECKSUM_HEADER}:${encode(crc)}\r\n\r\n`;

/** For a body of `size` bytes that goes through `withTrailer`. */
export function trailerHeaders(size: number): Record<string, string> {
  const frames = Math.floor(size / FRAME_BYTES) * frameLength(FRAME_BYTES) + frameLength(size % FRAME_BYTES);
  return {
    'content-encoding': 'aws-chunked',
    'content-length': String(frames + trailer(0).length),
    'x-amz-decoded-content-length': String(size),
    [TRAILER_HEADER]: CHECKSUM_HEADER,
  };
}

/** Frames `size` bytes as `aws-chunked`, without copying them, and ends with their checksum. */
export async function* withTrailer(
  chunks: AsyncIterable<Uint8Array>,
  size: number,
): AsyncGenerator<Uint8Array | string> {
  let [sent, frameEnd, crc] = [0, 0, 0];
  for await (const chunk of chunks) {
    if (sent + chunk.length > size) throw new Error(`the body has more than ${size} bytes`);
    for (let rest = chunk; rest.length > 0;) {
      if (sent === frameEnd) {
        frameEnd = Math.min(size, sent + FRAME_BYTES);
        yield `${sent > 0 ? '\r\n' : ''}${frameHead(frameEnd - sent)}`;
      }
      const piece = rest.subarray(0, frameEnd - sent);
      crc = crc32(piece, crc);
      sent += piece.length;
      rest = rest.subarray(piece.length);
      yield piece;
    }
  }
  if (sent < size) throw new Error(`the body has only ${sent} of ${size} bytes`);
  yield `\r\n${trailer(crc)}`;
}
