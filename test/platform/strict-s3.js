import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { refuse } from '#dist/test/support/store-proxy.js';

const CRC32 = 'x-amz-checksum-crc32';
const SMALLEST_FRAME_BYTES = 8_192;

/** As gzip's footer has it, so that it does not come from the code under test. */
const crc32Of = (bytes) =>
  Buffer.from(gzipSync(bytes, { level: 0 }).subarray(-8, -4))
    .reverse()
    .toString('base64');

/** Throws for a body that is not `aws-chunked` to the letter. */
function unframe(body, headers) {
  assert.equal(headers['x-amz-content-sha256'], 'STREAMING-UNSIGNED-PAYLOAD-TRAILER');
  assert.equal(headers['content-encoding'], 'aws-chunked');
  const frames = [];
  for (let at = 0; ;) {
    const start = body.indexOf('\r\n', at) + 2;
    const length = Number(`0x${body.toString('latin1', at, start - 2)}`);
    if (length === 0) {
      assert.ok(frames.slice(0, -1).every((frame) => frame.length >= SMALLEST_FRAME_BYTES));
      const content = Buffer.concat(frames);
      assert.equal(content.length, Number(headers['x-amz-decoded-content-length']));
      return { content, checksum: /^x-amz-checksum-crc32:(\S+)\r\n\r\n$/.exec(body.toString('latin1', start))[1] };
    }
    frames.push(body.subarray(start, start + length));
    at = start + length + 2;
    assert.equal(body.toString('latin1', at - 2, at), '\r\n');
  }
}

/**
 * Makes a proxy keep two rules of S3 that MinIO does not: under Object Lock each write needs a checksum, and a write that is
 * idle is cut. Gives the list of the writes, each with its outcome.
 */
export function actAsS3(proxy, { idleLimitMs }) {
  const writes = [];
  proxy.handle = async (incoming, reply, forward) => {
    const { method, url, headers } = incoming;
    const isObject = url.split('/').length > 2;
    if (method !== 'PUT' || !isObject || headers['x-amz-copy-source']) return forward();
    const write = { url: decodeURIComponent(url), outcome: 'broken off' };
    writes.push(write);
    const fail = (code, message) => ((write.outcome = code), refuse(reply, 400, code, message));
    if (!headers[CRC32] && headers['x-amz-trailer'] !== CRC32)
      return fail('InvalidRequest', 'A checksum is required for Put Object requests with Object Lock parameters');
    const idle = setTimeout(() => ((write.outcome = 'RequestTimeout'), incoming.destroy()), idleLimitMs);
    const chunks = await incoming
      .map((chunk) => (idle.refresh(), chunk))
      .toArray()
      .catch(() => undefined);
    clearTimeout(idle);
    if (!chunks) return undefined;
    const body = Buffer.concat(chunks);
    try {
      const { content, checksum } = headers[CRC32]
        ? { content: body, checksum: headers[CRC32] }
        : unframe(body, headers);
      if (checksum !== crc32Of(content)) return fail('BadDigest', 'The CRC32 does not match');
    } catch {
      return fail('MalformedTrailerError', 'The body is not framed as announced');
    }
    write.outcome = 'stored';
    return forward(body);
  };
  return writes;
}
