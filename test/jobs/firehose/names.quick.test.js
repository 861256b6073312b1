import assert from 'node:assert/strict';
import fc from 'fast-check';
import { DateTime } from 'luxon';
import { checkDeclared } from '#dist/jobs/firehose/configure.js';
import { finishNames, nameOfDocument, nameOfPart, nameOfRows, pathOf, renamedFor } from '#dist/jobs/firehose/names.js';
import { fileSettingsOf } from '#dist/jobs/firehose/schema.js';
import { matchedDate } from '#dist/jobs/sources/file-patterns.js';

const NIGHT_MS = Date.parse('2027-01-02T23:30:00Z');

async function settingsOf(file) {
  const declaration = { sftp: { host: 'h', username: 'u', password: 'a password' }, file };
  return fileSettingsOf((await checkDeclared({ name: 'a', declaration })).config);
}

const rowsName = (settings, filePath) => nameOfRows(settings, filePath, 'W', NIGHT_MS);
const finished = (name, lastSeq) => finishNames([{ name }], lastSeq)[0].name;

function pathsOfParts(settings, count, lastSeq) {
  const parts = Array.from({ length: count }, (_, index) => nameOfPart(rowsName(settings), index + 1, count));
  return finishNames(parts, lastSeq, settings.first_seq).map(({ name, firstIndex }) => pathOf(name, firstIndex));
}

describe('the names of delivered files', () => {
  const fixed = { extension: 'fixed', schema: [{ name: 'a', width: 1 }] };
  const cases = [
    [{ path: 'in/ORDERS_{date:YYYYMMDD}.txt' }, 'in/ORDERS_20270102.txt'],
    [{ path: '{date:YYYY/MM}/O{date:DDHHmm}', timezone: 'Europe/Rome' }, '2027/01/O030030'],
    [{ path: 'O_{seq:6}.csv', gzip: true }, 'O_000001.csv.gz'],
    [{ path: 'O_{seq}.CSV.GZ', gzip: true, first_seq: 4711 }, 'O_4711.CSV.GZ'],
    [{ path: 'O.{seq:3}', first_seq: 0 }, 'O.000'],
    [{ path: 'O_{part:2}.csv' }, 'O_01.csv'],
    [{ path: 'O.dat', ...fixed }, 'O-W.dat'],
    [{ path: 'O', ...fixed }, 'O-W.txt'],
    [{ path: 'O.xlsx' }, 'O.xlsx-W.csv'],
  ];
  for (const [file, path] of cases)
    it(`names a file of ${JSON.stringify(file)}`, async () =>
      assert.deepEqual(pathsOfParts(await settingsOf(file), 1), [path]));

  it('tells parts apart by {part} or {seq}, and otherwise by an index', async () => {
    const pathsOf = async (path) => pathsOfParts(await settingsOf({ path }), 2, 98);
    assert.deepEqual(await pathsOf('O_{part}.csv'), ['O_1.csv', 'O_2.csv']);
    assert.deepEqual(await pathsOf('O_{seq:2}.csv'), ['O_99.csv', 'O_100.csv']);
    assert.equal((await pathsOf('O_{date:YY}.csv'))[0], 'O_27-1.csv');
  });

  it("fills in the folder for documents, and never a producer's own text", async () => {
    const settings = await settingsOf({ path: 'in/{date:YYYY/MM/DD}_{seq}.csv' });
    const names = [
      nameOfDocument(settings, '.../{seq}.pdf', '', NIGHT_MS),
      nameOfDocument(settings, '{date:YY}/a.pdf', '', NIGHT_MS),
      rowsName(settings, '.../{part}.csv'),
      rowsName(settings, '{seq}.csv'),
    ].map((name) => finished(name));
    assert.deepEqual(
      names.map((name) => pathOf(name)),
      ['in/2027/01/{seq}.pdf', '{date:YY}/a.pdf', 'in/2027/01/{part}-W.csv', '{seq}-W.csv'],
    );
    assert.ok(names.every(({ values }) => values?.seq === undefined));
  });

  it('keeps the date, the number and the format of a file that is retried under another path', async () => {
    const retried = async (before, after) => {
      const name = finished(rowsName(await settingsOf(before)), 6);
      return pathOf(finished(renamedFor(await settingsOf(after), name, 0), 40));
    };
    assert.equal(await retried({ path: 'a{seq}.csv' }, { path: 'b{date:DD}_{seq}.txt' }), 'b02_7.txt');
    assert.equal(await retried({ path: 'a.csv' }, { path: 'b{date:DD}_{seq}.csv' }), 'b02_41.csv');
    assert.equal(await retried({ path: 'a{seq}.txt' }, { path: 'b.csv' }), 'b-W.csv');
    assert.equal(await retried({ path: 'a{seq}.csv' }, { path: 'b{seq}.json', extension: 'json' }), 'b7.csv');
  });

  it('writes a date that a feed with the same pattern reads back', async () => {
    const path = 'O_{date:YYYY-MM-DD_HHmmss}.csv';
    const settings = await settingsOf({ path });
    const zones = fc.constantFrom('UTC', 'Europe/Rome', 'Australia/Lord_Howe', 'America/St_Johns');
    fc.assert(
      fc.property(fc.integer({ min: 1e12, max: 4e12 }), zones, (timeMs, timezone) => {
        const written = pathOf(nameOfRows({ ...settings, timezone }, undefined, 'W', timeMs));
        assert.equal(matchedDate(path, written), DateTime.fromMillis(timeMs, { zone: timezone }).toISO().slice(0, 19));
      }),
      { seed: 1 },
    );
  });

  const refusals = {
    'O_{date}.csv': /\{date\} has no meaning/,
    'O_{{seq}}.csv': /has no meaning/,
    'O_{sequence}.csv': /\{sequence\} has no meaning/,
    'O_{seq:0}.csv': /has no meaning/,
    'O_{seq.csv': /has no meaning/,
    'O_{date:yyyyMMdd}.csv': /expected a date format/,
    'O_{date:YYYYmmDD}.csv': /expected a date format/,
    '{date:../YYYY}.csv': /must not hold "\.\."/,
    'O_{seq}.xlsx': /Set file.extension to xlsx/,
    'O_{seq}.PARQUET': /Set file.extension to parquet/,
    'O_{seq}.csv.gz': /set file.gzip/,
    'O_{seq}.csv.pgp': /give file.pgp/,
  };
  for (const [path, message] of Object.entries(refusals))
    it(`refuses ${path}`, () => assert.rejects(settingsOf({ path }), { type: 'BadConfiguration', message }));
});
