import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { readStart } from '#dist/jobs/firehose/file-start.js';

const startOf = (bytes, path = 'file') =>
  readStart({ report: { path, bytes: bytes.length }, read: (most) => Readable.from([bytes.subarray(0, most)]) });

describe('the start of a sent file', () => {
  it('is text in any of the usual encodings, also under gzip', async () => {
    const text = 'Forlì;1\r\n';
    for (const bytes of [Buffer.from(text), Buffer.from(text, 'latin1'), Buffer.from(`\ufeff${text}`, 'utf16le')])
      for (const content of [bytes, gzipSync(bytes)])
        assert.deepEqual(await startOf(content), { kind: 'text', text, has_more: false });
  });

  it('is whole lines of a long file, and says that there is more', async () => {
    const bytes = Buffer.from('é€€\n'.repeat(200_000));
    for (const content of [bytes, gzipSync(bytes), gzipSync(bytes, { level: 0 })]) {
      const { text, has_more } = await startOf(content);
      assert.deepEqual(
        { lines: new Set(text.split(/(?<=\n)/)), has_more },
        { lines: new Set(['é€€\n']), has_more: true },
      );
    }
  });

  it('is not shown for what is not text', async () => {
    const kindOf = async (text, path) => (await startOf(Buffer.from(text, 'latin1'), path)).kind;
    for (const text of ['PK\x03\x04\x14\0', '%PDF-1.7\n', '\x1f\x8b\0damaged'])
      assert.equal(await kindOf(text), 'binary');
    assert.equal(await kindOf('x', 'a.csv.pgp'), 'encrypted');
  });
});
