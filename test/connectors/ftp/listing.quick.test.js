import assert from 'node:assert/strict';
import fc from 'fast-check';
import { parseListing, parseTime } from '#dist/connectors/ftp/listing.js';
import { nameOfBytes } from '#dist/connectors/raw-names.js';

const brief = (text, isMlsd = false) =>
  parseListing(text, '/out', isMlsd).map(({ name, kind, size }) => ({ name, kind, size }));

describe('an FTP listing', () => {
  it('keeps the bytes of any name', () => {
    const names = fc
      .uint8Array({ minLength: 3, maxLength: 30 })
      .map((bytes) => Buffer.from(bytes))
      .filter((bytes) => !bytes.includes('\r\n'));
    const lines = [
      ['-rw-r--r--    1 1000     1000           12 Nov 14  2023 ', false],
      ['type=file;size=12; ', true],
    ];
    const property = fc.property(names, fc.constantFrom(...lines), (bytes, [start, isMlsd]) => {
      const expected = [{ name: nameOfBytes(bytes), kind: 'file', size: 12 }];
      assert.deepEqual(brief(`${start}${bytes.toString('latin1')}\r\n`, isMlsd), expected);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('may come from Windows, or end its lines with a line feed alone', () => {
    assert.deepEqual(
      brief('11-14-23  10:13PM       <DIR>          old files\r\n11-14-23  10:13PM      12 a b.csv\r\n'),
      [
        { name: 'old files', kind: 'directory', size: 0 },
        { name: 'a b.csv', kind: 'file', size: 12 },
      ],
    );
    assert.deepEqual(brief('total 4\n-rw-r--r-- 1 a b 12 Nov 14 22:13 total\n'), [
      { name: 'total', kind: 'file', size: 12 },
    ]);
  });

  it('gives no size where the server gives none', () => {
    assert.deepEqual(brief('type=cdir; /out\r\ntype=file; a\r\n', true), [
      { name: 'a', kind: 'file', size: undefined },
    ]);
  });

  it('is refused in an unknown format, and not taken for an empty one', () => {
    assert.throws(() => brief('ORDERS.CSV;1   2/4   14-NOV-2023 22:13\r\n'), {
      type: 'Unsupported',
      message: /ORDERS/,
    });
  });

  it('takes exact times from MDTM', () => {
    const times = ['213 20231114221320', '213 20231114221320.250', '213 191231114221320'];
    assert.deepEqual(
      times.map((message) => parseTime({ code: 213, message })),
      [1_700_000_000_000, 1_700_000_000_000, undefined],
    );
  });
});
