import assert from 'node:assert/strict';
import fc from 'fast-check';
import { nameOfDocument, nameOfRows, pathOf } from '#dist/jobs/firehose/names.js';
import { emptyFileDueMs } from '#dist/jobs/firehose/seal/empty-windows.js';
import { PERIODS, windowAt, windowLabel } from '#dist/jobs/firehose/windows.js';

const HOUR_MS = 3_600_000;

/** Among them: a change at midnight, one of half an hour, one of two hours, and a day that was skipped. */
const CLOCK_CHANGES = [
  ['Europe/Rome', '2027-03-28T01:00Z'],
  ['Europe/Rome', '2027-10-31T01:00Z'],
  ['America/New_York', '2023-11-05T06:00Z'],
  ['America/Havana', '2023-03-12T05:00Z'],
  ['America/Havana', '2023-11-05T05:00Z'],
  ['America/Santiago', '2023-04-02T03:00Z'],
  ['Australia/Lord_Howe', '2023-04-01T15:00Z'],
  ['Australia/Lord_Howe', '2023-09-30T15:30Z'],
  ['Pacific/Chatham', '2023-09-23T14:00Z'],
  ['Antarctica/Troll', '2023-10-29T01:00Z'],
  ['Pacific/Apia', '2011-12-30T10:00Z'],
];

describe('windows and names', () => {
  it('windows tile time without gap or overlap across clock changes', () => {
    const near = fc.integer({ min: -26 * HOUR_MS, max: 26 * HOUR_MS });
    const property = fc.property(
      fc.constantFrom(...CLOCK_CHANGES),
      fc.constantFrom(...PERIODS),
      fc.oneof(
        near,
        near.map((ms) => ms % (2 * HOUR_MS)),
      ),
      ([zone, change], period, offsetMs) => {
        const timeMs = Date.parse(change) + offsetMs;
        const window = windowAt(timeMs, period, zone);
        assert.ok(window.startMs <= timeMs && timeMs < window.endMs);
        for (const edgeMs of [window.startMs, window.endMs - 1])
          assert.deepEqual(windowAt(edgeMs, period, zone), window);
        assert.equal(windowAt(window.endMs, period, zone).startMs, window.endMs);
        assert.equal(windowAt(window.startMs - 1, period, zone).endMs, window.startMs);
      },
    );
    fc.assert(property, { seed: 20_230_101, numRuns: 600 });
  });

  it("windows start at the zone's midnight and follow its clock", () => {
    const described = (time, period, zone) => {
      const window = windowAt(Date.parse(time), period, zone);
      return [windowLabel(window, zone), (window.endMs - window.startMs) / HOUR_MS];
    };
    assert.deepEqual(described('2027-03-28T12:00Z', '1d', 'Europe/Rome'), ['2027-03-28_00:00-2027-03-29_00:00', 23]);
    assert.deepEqual(described('2027-10-31T01:30Z', '6h', 'Europe/Rome'), ['2027-10-31_00:00-2027-10-31_06:00', 7]);
    assert.deepEqual(described('2027-10-31T01:30Z', '1h', 'Europe/Rome'), ['2027-10-31_02:00-2027-10-31_03:00', 1]);
    assert.deepEqual(described('2027-01-01T00:00Z', '8h', 'Asia/Kathmandu'), ['2027-01-01_00:00-2027-01-01_08:00', 8]);
  });

  it('names carry the window, and an index before the extension', () => {
    const settings = { path: 'folder/file.csv', extension: 'csv', time_separator: ':' };
    const day = windowLabel(windowAt(Date.parse('2023-01-01T15:00Z'), '1d', 'UTC'), 'UTC');
    assert.equal(pathOf(nameOfRows(settings, 'test.csv', day)), 'test-2023-01-01_00:00-2023-01-02_00:00.csv');
    assert.equal(
      pathOf(nameOfRows(settings, undefined, day), 2),
      'folder/file-2023-01-01_00:00-2023-01-02_00:00-2.csv',
    );
    assert.equal(pathOf(nameOfRows(settings, 'orders.eu', 'x')), 'orders.eu-x.csv');
    assert.equal(pathOf(nameOfDocument(settings, 'v1.0/dump.tar.gz', ''), 1), 'v1.0/dump-1.tar.gz');
    assert.equal(pathOf(nameOfDocument(settings, 'v1.0/README', ''), 1), 'v1.0/README-1');
  });
});

describe('windows with no messages', () => {
  /** The end of each window that gets a file, until `to`. */
  function endsOf(period, from, to, sealedUntilMs) {
    const config = { output: { type: 'FOLDER', folder: { file: { period, timezone: 'Europe/Rome' } } } };
    const firehose = { config, sendsEmptySinceMs: Date.parse(from) };
    const endMs = emptyFileDueMs(firehose, { sealedUntilMs }, Date.parse(to)) - 30_000;
    return endMs === Infinity ? [] : [new Date(endMs).toISOString().slice(8, 13), ...endsOf(period, from, to, endMs)];
  }

  it('each get one file across a daylight-saving change', () => {
    assert.deepEqual(endsOf('1d', '2027-03-27T12:00Z', '2027-03-30T00:00Z'), ['27T23', '28T22', '29T22']);
    assert.deepEqual(endsOf('1h', '2027-10-30T23:30Z', '2027-10-31T02:00Z'), ['31T00', '31T01', '31T02']);
  });

  it('get none if a part of them has had a file', () => {
    const sealedUntilMs = Date.parse('2027-01-02T09:00Z');
    assert.deepEqual(endsOf('1d', '2027-01-02T10:00Z', '2027-01-04T00:00Z', sealedUntilMs), ['03T23']);
  });
});
