import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { parseChange } from '#dist/formats/diff/change.js';
import { compare, uniqueRecords, writeChanges } from '#dist/formats/diff/compare.js';
import { layersWithKeys, writeLayer } from '#dist/formats/diff/layers.js';
import { mayDiffer, recordsThatMayDiffer } from '#dist/formats/diff/sift.js';
import { fileLines } from '#dist/formats/line-cursor.js';
import { recordFilesIn } from '#dist/formats/read-records.js';
import { withWriters } from '#dist/formats/records/byte-writer.js';
import { itemOn } from '#dist/formats/records/json-array.js';
import { RecordWriter } from '#dist/formats/records/record-writer.js';
import { runHere } from '#dist/formats/tasks.js';
import { entriesIn } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

/** Writes records as a reader does. */
function version(folder, rows, key = ['id']) {
  const files = recordFilesIn(folder);
  withWriters(files, (writers) => {
    const writer = new RecordWriter(writers, { key });
    for (const [at, row] of rows.entries())
      writer.record(
        new Map(Object.entries(row)),
        key.map((name) => row[name]),
        at + 2,
      );
    writer.finish();
  });
  return { files, records: rows.length, errors: 0, detected: {} };
}

const id = fc.oneof(fc.nat(40).map(String), fc.constantFrom('é', '"', 'a\tb', 'x'.repeat(300)));
const rows = fc.array(fc.record({ id, qty: fc.constantFrom('1', '2') }), { size: 'medium' });
const numbered = (count, first = 0) => Array.from({ length: count }, (_, at) => ({ id: `n${first + at}`, qty: '1' }));
/** Two versions in one order, but for runs of rows that were removed, added or moved. */
const edited = fc.array(fc.tuple(fc.nat(60), fc.nat(8), rows, fc.option(fc.nat(60))), { maxLength: 4 }).map((edits) => {
  const later = numbered(60);
  for (const [at, count, added, movedTo] of edits) {
    const removed = later.splice(at, count, ...added.slice(0, 5));
    if (movedTo !== null) later.splice(movedTo, 0, ...removed);
  }
  return [numbered(60), later];
});
/** The small sizes split an index into many parts. */
const runner = fc
  .constantFrom(undefined, 300, 1_500)
  .map((partBytes) => (name, request) => runHere(name, { ...request, partBytes }));

describe('the comparison of two indexes', () => {
  const [earlier, later, folder] = [scratchFolder(), scratchFolder(), scratchFolder()];

  /** The first row for each key. Without a key, equal rows are numbered. */
  function byKey(all, isKeyed) {
    const found = new Map();
    for (const [at, row] of all.entries()) {
      const json = JSON.stringify(row);
      const name = isKeyed ? row.id : json + all.slice(0, at).filter((each) => JSON.stringify(each) === json).length;
      if (!found.has(name)) found.set(name, { json, line: at + 2 });
    }
    return found;
  }

  it('gives the deletions in the old order and the rest in the new, however the indexes are split', async () => {
    const versions = fc.oneof(fc.tuple(rows, rows), edited);
    const property = fc.asyncProperty(versions, fc.boolean(), runner, async ([one, other], isKeyed, run) => {
      const settings = { key: isKeyed ? ['id'] : [] };
      const { files: baseline } = await uniqueRecords(run, version(earlier, one, settings.key), isKeyed);
      const read = await uniqueRecords(run, version(later, other, settings.key), isKeyed);
      const request = { read, baseline, settings, keepsAll: false, folder };
      const { files } = await writeChanges(run, request, await compare(run, request));

      const [before, after] = [byKey(one, isKeyed), byKey(other, isKeyed)];
      const deleted = [...before].filter(([name]) => !after.has(name)).map(([, { json }]) => [json, '', undefined]);
      const others = [...after].map(([name, { json, line }]) => [before.get(name)?.json ?? '', json, line]);
      assert.deepEqual(
        Array.from(fileLines(files.changes), parseChange).map((change) => [change.before, change.after, change.line]),
        [...deleted, ...others.filter(([old, json]) => old !== json)],
      );
      assert.deepEqual([read.records, read.errors], [after.size, other.length - after.size]);
    });
    await fc.assert(property, { seed: 4, numRuns: 150 });
  });

  it('takes more keys, and longer ones, than its buffers start with', async () => {
    const long = Object.fromEntries(Array.from({ length: 200 }, (_, part) => [`k${part}`, 'x'.repeat(2_000)]));
    const wide = await uniqueRecords(runHere, version(earlier, [long, long], Object.keys(long)), true);
    const short = Array.from({ length: 5_600 }, (_, at) => ({ id: (at % 3_000).toString(36) }));
    const many = await uniqueRecords(runHere, version(later, short), true);
    assert.deepEqual({ wide: wide.records, many: many.records }, { wide: 1, many: 3_000 });
  });

  it('finds its step again after rows that were added, removed or moved, and gives up where nothing is alike', () => {
    const sift = (one, other) => {
      const indexes = { loaded: version(earlier, one).files.index, fresh: version(later, other).files.index };
      const sifted = mayDiffer(indexes, `${folder}/sifted`);
      return sifted === indexes ? 'gave up' : entriesIn(sifted.fresh).length;
    };
    const all = numbered(5_000);
    const left = {
      same: sift(all, all),
      added: sift(all, all.toSpliced(100, 0, ...numbered(50, 9_000))),
      removed: sift(all, all.toSpliced(100, 50)),
      moved: sift(all, all.toSpliced(100, 1).toSpliced(2_000, 0, all[100])),
      replaced: sift(numbered(140_000), numbered(140_000, 140_000)),
    };
    // Two recent keys may share a slot, which costs a few more entries.
    assert.ok(left.added < 120 && left.removed < 70 && left.moved < 20, JSON.stringify(left));
    assert.deepEqual([left.same, left.replaced], [0, 'gave up']);
  });

  it('leaves out of two files of records only those that are in both', () => {
    const recordsIn = (path) => Array.from(fileLines(path), itemOn).filter(Boolean);
    const lacking = (path, other) => recordsIn(path).filter((record) => !recordsIn(other).includes(record));
    const changesOf = ({ fresh, loaded }) => [lacking(fresh, loaded), lacking(loaded, fresh)];
    let dropped = 0;
    const property = fc.property(edited, ([one, withRepeats]) => {
      const other = [...new Map(withRepeats.map((row) => [row.id, row])).values()];
      const records = { loaded: version(earlier, one).files.records, fresh: version(later, other).files.records };
      const sifted = recordsThatMayDiffer({ records, stem: `${folder}/sifted` });
      assert.deepEqual(changesOf(sifted), changesOf(records));
      dropped += one.length - recordsIn(sifted.loaded).length;
    });
    fc.assert(property, { seed: 4, numRuns: 30 });
    assert.ok(dropped > 30 * 20, String(dropped));
  });

  it('refuses an index that was cut', () => {
    const { index } = version(earlier, [{ id: 'a' }]).files;
    writeFileSync(index, readFileSync(index).subarray(0, -1));
    assert.throws(() => entriesIn(index), /ends in the middle/);
  });

  it("knows from a layer's hashes whether it has one of a version's keys", () => {
    const property = fc.property(rows, rows, (one, other) => {
      const { hashes } = writeLayer({ baseline: version(earlier, one).files, folder });
      const { index } = version(later, other.slice(0, 2)).files;
      const isShared = other.slice(0, 2).some((row) => one.some((each) => each.id === row.id));
      assert.deepEqual(layersWithKeys({ index, hashes: [hashes] }), [isShared]);
    });
    fc.assert(property, { seed: 4, numRuns: 50 });
  });
});
