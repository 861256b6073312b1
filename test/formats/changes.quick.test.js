import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { rekey } from '#dist/formats/diff/baseline.js';
import { changedFields } from '#dist/formats/diff/changed-fields.js';
import { keyByFingerprint } from '#dist/formats/diff/repeats.js';
import { keyPartsOf } from '#dist/formats/record-copier.js';
import { withCursors } from '#dist/formats/line-cursor.js';
import { recordFilesIn } from '#dist/formats/read-records.js';
import { withWriters } from '#dist/formats/records/byte-writer.js';
import { ignoredPaths } from '#dist/formats/records/ignored.js';
import { RecordWriter } from '#dist/formats/records/record-writer.js';
import { parseRecord } from '#dist/formats/tree/json-parser.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const spanOf = (json) => ({ bytes: Buffer.from(`}${json},"a":1}`), start: 1, end: 1 + Buffer.byteLength(json) });
const changed = (before, after, ignore) => changedFields(spanOf(before), spanOf(after), ignoredPaths(ignore), false);

describe("a record's changed fields", () => {
  it('are those whose values differ, in any order and whatever is ignored', () => {
    const value = fc.constantFrom(
      '',
      'é',
      '","',
      '\\',
      '1',
      1,
      12,
      null,
      [],
      [1],
      ['}'],
      { b: '' },
      { b: 1 },
      { b: 12 },
    );
    const names = fc.oneof(fc.constant(['a', 'ab', '"']), fc.shuffledSubarray(['a', 'ab', '"']));
    const record = fc
      .tuple(names, fc.array(value, { minLength: 3, maxLength: 3 }))
      .map(([chosen, values]) => Object.fromEntries(chosen.map((name, at) => [name, values[at]])));
    const property = fc.property(record, record, fc.subarray(['ab']), (before, after, ignore) => {
      assert.deepEqual(
        changed(JSON.stringify(before), JSON.stringify(after), ignore),
        Object.keys({ ...after, ...before }).filter(
          (name) => !ignore.includes(name) && !isDeepStrictEqual(before[name], after[name]),
        ),
      );
    });
    fc.assert(property, { seed: 4, numRuns: 5000 });
  });

  it('leave out another spelling of a number or a name, and what is ignored within a field', () => {
    assert.deepEqual(changed('{"a":1.50,"b":{"c":1,"d":2}}', '{"a":1.5,"b":{"D":2,"c":3}}', ['b.c']), []);
    assert.deepEqual(changed('{"a":"x","B":"y"}', '{"a":"z","b":"y"}'), ['a']);
  });
});

describe('stored records that are indexed again', () => {
  it('get the bytes, keys and fingerprints that their parsed values would', () => {
    const [parsed, folder] = [recordFilesIn(scratchFolder()), scratchFolder()];
    const texts = ['', 'é😀', '","', '\\', '\n\u0001', '\ud800', '2027-01-02T07:00:00+01:00', 'x'.repeat(2_100)];
    const value = fc.constantFrom(...texts, 1.5, null, true, [], ['}'], { b: 'c' });
    const name = fc.constantFrom('a', 'A', 'ab', '"', 'é', 'day');
    const key = fc.subarray(['a', 'day', 'ab.b', '"'], { maxLength: 2 });
    const property = fc.property(
      fc.array(fc.dictionary(name, value)),
      key,
      fc.subarray(['ab', 'é']),
      (all, ...rest) => {
        const settings = { key: rest[0], ignore: rest[1], columns: { day: { type: 'date' } } };
        withWriters(parsed, (files) => {
          const writer = new RecordWriter(files, settings);
          for (const record of all.map((each) => parseRecord(JSON.stringify(each))))
            writer.record(record, keyPartsOf(record, settings.key), writer.records + 1);
          writer.finish();
        });
        if (settings.key.length === 0) keyByFingerprint(parsed);
        const copied = rekey({ records: parsed.records, settings, folder });
        for (const file of ['records', 'index'])
          assert.equal(readFileSync(copied[file], 'latin1'), readFileSync(parsed[file], 'latin1'));
      },
    );
    fc.assert(property, { seed: 4, numRuns: 300 });
  });
});

describe('a line cursor', () => {
  it('finds lines of any length, in any order', () => {
    const path = join(scratchFolder(), 'lines');
    const lengths = fc.array(fc.oneof(fc.nat(3), fc.nat(3000), fc.nat(600_000)), { minLength: 1 });
    const property = fc.property(lengths, fc.array(fc.nat(), { size: 'medium' }), (sizes, picks) => {
      const lines = sizes.map((size, at) => String(at % 10).repeat(size));
      writeFileSync(path, `${lines.join('\n')}\n`);
      withCursors({ cursor: path }, ({ cursor }) => {
        for (const at of picks.map((pick) => pick % lines.length)) {
          assert.ok(cursor.moveTo(sizes.slice(0, at).reduce((sum, size) => sum + size + 1, 0)).text() === lines[at]);
          assert.ok((cursor.next() ? cursor.text() : undefined) === lines[at + 1]);
        }
      });
    });
    fc.assert(property, { seed: 4, numRuns: 40 });
  });
});
