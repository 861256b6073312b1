import assert from 'node:assert/strict';
import fc from 'fast-check';
import { dayOf } from '#dist/connectors/delta-sharing/dates.js';
import { lookAtChanges, lookAtSnapshot } from '#dist/connectors/delta-sharing/looks.js';
import { applyProgress, openFiles } from '#dist/connectors/delta-sharing/progress.js';
import { digestOf, filesHolding, sumOfDigests } from '#dist/formats/parquet/digests.js';

const SCOPE = { name: 's.d.t', filter: undefined, today: '2027-01-02' };
const HASHES = fc.sample(fc.noBias(fc.bigInt(0n, 2n ** 64n - 1n)), { seed: 1, numRuns: 200 }).map(digestOf);
const digestOfRows = (rows) => sumOfDigests(rows.map((row) => HASHES[row]));
const tableBy = (name) => ({ id: 'id', columns: [], partitionColumns: [{ name, type: 'string' }] });
const newProgress = () => ({ looks: 0, taken: 0, files: new Map(), queries: new Map() });
const fileOf = (id, value, rows = [], table = tableBy('p')) => ({
  id,
  rows,
  table,
  partitionValues: new Map([[table.partitionColumns[0].name, value]]),
});

function snapshot(progress, files, { version, isFollowed = false, table = tableBy('p'), scope = SCOPE } = {}) {
  const listing = { query: { version }, version, table, files };
  applyProgress(progress, { type: 'look', ...lookAtSnapshot(progress, listing, scope, isFollowed) });
}
const mark = (progress, ...changes) => applyProgress(progress, { type: 'mark', changes });
const stages = (progress) => Object.fromEntries(openFiles(progress).map(({ id, stage }) => [id, stage]));

describe('following a shared table', () => {
  it('without history, never sends a row twice, and leaves none out without holding a file back', () => {
    const step = fc.tuple(
      fc.constantFrom('append', 'compact', 'look', 'send', 'die sending'),
      fc.constantFrom('x', 'y'),
    );
    const met = new Set();
    const property = fc.property(fc.array(step, { maxLength: 30, size: 'max' }), (steps) => {
      const progress = newProgress();
      const sent = new Map();
      let [files, count] = [[], 0];
      const rowsOf = (id) => files.find((file) => file.id === id)?.rows;
      const send = (isFinished) => {
        const open = openFiles(progress).filter(({ id }) => rowsOf(id));
        for (const replaces of new Set(open.filter(({ stage }) => stage === 'suspect').map((file) => file.replaces))) {
          const suspects = open.filter((file) => file.stage === 'suspect' && file.replaces === replaces);
          const read = suspects.map(({ id }) => ({ id, digest: digestOfRows(rowsOf(id)) }));
          const old = filesHolding(read, replaces);
          met.add(old ? 'compaction' : 'mixture');
          mark(
            progress,
            ...read.map((file) => ({ ...file, stage: !old ? 'held' : old.includes(file) ? 'done' : 'due' })),
          );
        }
        for (const { id } of open.filter(({ stage }) => stage === 'due' || stage === 'started')) {
          mark(progress, { id, stage: 'started', digest: digestOfRows(rowsOf(id)) });
          sent.set(id, rowsOf(id));
          if (isFinished) mark(progress, { id, stage: 'done' });
        }
      };
      for (const [action, partition] of [...steps, ['look'], ['send']]) {
        const inside = files.filter((file) => file.partitionValues.get('p') === partition).slice(0, 2);
        if (action === 'append') files.push(fileOf(`f${count}`, partition, [count++]));
        else if (action === 'look') snapshot(progress, files);
        else if (action !== 'compact') send(action === 'send');
        else if (inside.length > 0) {
          const compacted = fileOf(
            `f${count++}`,
            partition,
            inside.flatMap(({ rows }) => rows),
          );
          files = [...files.filter((file) => !inside.includes(file)), compacted];
        }
      }
      const delivered = [...sent.values()].flat();
      assert.equal(new Set(delivered).size, delivered.length);
      for (const { id, rows } of files)
        assert.ok(stages(progress)[id] === 'held' || rows.every((row) => delivered.includes(row)));
      assert.equal(progress.files.size, files.length);
    });
    fc.assert(property, { seed: 5, numRuns: 1_000 });
    assert.equal(met.size, 2);
  });

  it('finds a compaction among many files', () => {
    const files = HASHES.slice(0, 60).map((digest) => ({ digest }));
    const holding = (some) => filesHolding(files, sumOfDigests(some.map(({ digest }) => digest)));
    for (const some of [files.slice(1, 4), files.slice(0, 55)]) assert.deepEqual(holding(some), some);
    assert.equal(filesHolding(files, HASHES[99]), undefined);
  });

  it('with history, forgets compacted files at a snapshot, except one still to be sent', () => {
    const progress = newProgress();
    snapshot(progress, [fileOf('a', 'x')], { version: 1 });
    mark(progress, { id: 'a', stage: 'done' });
    const changes = { query: { startingVersion: 2, endingVersion: 3 }, table: tableBy('p'), files: [fileOf('b', 'x')] };
    applyProgress(progress, { type: 'look', ...lookAtChanges(progress, changes, SCOPE) });
    snapshot(progress, [fileOf('ab', 'x')], { version: 3, isFollowed: true });
    assert.deepEqual([[...progress.files.keys()], stages(progress)], [['b', 'ab'], { b: 'due' }]);
  });

  it('suspects every file of a table that was partitioned anew, and none of another table', () => {
    for (const [options, stage] of [
      [{ table: tableBy('q') }, 'suspect'],
      [{ scope: { ...SCOPE, name: 's.d.other' } }, 'due'],
    ]) {
      const progress = newProgress();
      snapshot(progress, [fileOf('a', 'x')]);
      mark(progress, { id: 'a', stage: 'done', digest: HASHES[0] });
      snapshot(progress, [fileOf('b', 'x', [], options.table)], options);
      assert.deepEqual(stages(progress), { b: stage });
    }
  });

  it('reads the date of a partition, and refuses to filter on what is no date', () => {
    const filter = { date_field_name: 'p', since_datetime_value: { date_value: '2027-01-01' } };
    for (const value of ['2027-01-02', '20270102', '2027/01/02', '2027-01-02 03:04:05'])
      assert.equal(dayOf(fileOf('a', value), filter), '2027-01-02');
    assert.throws(() => dayOf(fileOf('a', '01022027'), filter), /p=01022027 is not a date/);
  });
});
