import assert from 'node:assert/strict';
import fc from 'fast-check';
import { DateTime } from 'luxon';
import { compareFiles, inVersionOrder } from '#dist/jobs/history/order.js';
import { dateInName, fileDate, fileMatcher, matchSchema } from '#dist/jobs/sources/file-patterns.js';

describe('a date in match', () => {
  it('finds the date among globs and folders, whatever the letter case', () => {
    for (const [match, name, date] of [
      ['CAT_{date:YYYYMMDD}.csv', 'sub/cat_20240229.CSV', '2024-02-29'],
      ['*_{date:DD.MM.YY}.{csv,txt}', 'a_b_31.01.27.txt', '2027-01-31'],
      ['*{date:DDMMYY}*', 'order_1010101_020327.csv', '2027-03-02'],
      ['CAT{date:YYYYMMDD}*', 'CAT2027010200017.csv', '2027-01-02'],
      ['{date:YYYY-MM-DDTHHmm}Z.csv', '2027-01-02T0630Z.csv', '2027-01-02T06:30'],
      ['**/{date:YYYY/MM/DD}/*.csv', 'a/b/2027/01/02/x.csv', '2027-01-02'],
      ['y={date:YYYY}/m={date:MM}/d={date:DD}/*', 'y=2027/m=01/d=02/part-0', '2027-01-02'],
      ['{A_{date:YYYYMMDD},B_{date:DDMMYYYY}}.csv', 'B_02012027.csv', '2027-01-02'],
      ['Umsätze {date:MM-YYYY}.csv', 'Umsätze 03-2027.csv'.normalize('NFD'), '2027-03'],
    ]) {
      assert.equal(matchSchema.parse(match), match);
      assert.deepEqual({ matches: fileMatcher(match)(name), date: dateInName(match, name) }, { matches: true, date });
    }
  });

  it('matches only a real date', () => {
    const names = ['20270229', '20271301', '20270431', '2027011', '202701011', 'latest', '2027-01-01', '20270430'];
    const matches = fileMatcher('CAT_{date:YYYYMMDD}.csv');
    assert.deepEqual(
      names.filter((name) => matches(`CAT_${name}.csv`)),
      ['20270430'],
    );
    assert.equal(fileMatcher('{date:DD.MM.YYYY}')('01x02x2027'), false);
    assert.equal(fileMatcher('{date:YYYYMMDDHH}')('2027010224'), false);
  });

  it('refuses a format that it cannot use, and says why', () => {
    for (const [match, reason] of [
      ['a_{date}.csv', /expected \{date:FORMAT\}/],
      ['a_{date:YYYYMMDD.csv', /expected \{date:FORMAT\}/],
      ['a_{date:}.csv', /no part of a date/],
      ['a_{date:yyyyMMdd}.csv', /"y" has no meaning/],
      ['a_{date:YYYYMMDD_HHMM}.csv', /has MM twice.*HH, mm and ss/],
      ['a_{date:YYYYmmDD}.csv', /has mm but no MM/],
      ['a_{date:MMDD}.csv', /has DD but no YYYY/],
    ])
      assert.match(matchSchema.safeParse(match).error?.issues[0].message ?? 'accepted', reason);
    assert.ok(matchSchema.safeParse('{date,time}_{dates}.csv').success);
  });

  it('orders files by the date, against their names and modification times', () => {
    const formats = fc.constantFrom(
      ['DDMMYYYY_HHmmss', 'ddMMyyyy_HHmmss'],
      ['MM-DD-YY HH.mm.ss', 'MM-dd-yy HH.mm.ss'],
      ['ssmmHHDDMMYYYY', 'ssmmHHddMMyyyy'],
    );
    const file = fc.record({
      seconds: fc.integer({ min: 0, max: 2 ** 31 - 1 }),
      prefix: fc.constantFrom('a', 'b', '20270101'),
      modifiedMs: fc.integer({ min: 1, max: 9 }),
    });
    const files = fc.uniqueArray(file, { selector: ({ seconds }) => seconds, minLength: 2 });
    fc.assert(
      fc.property(formats, fc.constantFrom(undefined, 'name'), files, ([format, luxonFormat], order, drawn) => {
        const settings = { match: `*_{date:${format}}.csv`, order };
        const listed = drawn.map(({ seconds, prefix, modifiedMs }) => {
          const name = `${prefix}_${DateTime.fromSeconds(seconds, { zone: 'utc' }).toFormat(luxonFormat)}.csv`;
          return { name, path: name, feed: 'f', modifiedMs, seconds };
        });
        assert.deepEqual(
          inVersionOrder(listed, new Map([['f', settings]])),
          listed.toSorted((a, b) => a.seconds - b.seconds),
        );
        const [a, b] = listed;
        assert.equal(Math.sign(compareFiles(a, b, settings)), Math.sign(a.seconds - b.seconds));
      }),
      { seed: 16 },
    );
  });

  it("gives a file's date from match, its name, its modification time or its version, in that order", () => {
    const times = { modifiedMs: Date.UTC(2027, 4, 5, 23, 59), at: '2027-06-07T00:00:00Z' };
    assert.equal(fileDate('*_{date:DDMMYYYY}.csv', { name: '20270101_03022027.csv', ...times }), '2027-02-03');
    assert.equal(fileDate('a_{date:YYYYMM}.csv', { name: 'a_202703.csv', ...times }), '2027-03-01');
    assert.equal(fileDate('a_{date:DDMMYYYY}.csv', { name: '2026-12-31/b_20270102T0600.csv', ...times }), '2027-01-02');
    assert.equal(fileDate(undefined, { name: 'a_202703.csv', ...times }), '2027-05-05');
    assert.equal(fileDate(undefined, { name: 'a_20270231.csv', at: times.at }), '2027-06-07');
    assert.equal(dateInName('*.csv', 'b_20270102_0600.csv'), '2027-01-02T06:00');
    assert.equal(dateInName(undefined, 'order_120270101.csv'), undefined);
  });
});
