import assert from 'node:assert/strict';
import fc from 'fast-check';
import { CURSOR_RULES, planOf, scheduleEntry, withStarts } from '#dist/connectors/sql/runs.js';
import { sqlSchema } from '#dist/connectors/sql/schema.js';
import { lastTimeOf, nextTimeOf } from '#dist/platform/temporal/cron.js';

const MINUTE_MS = 60_000;
const TIMINGS = [
  { everyMs: MINUTE_MS },
  { cron: '*/7 * * * *' },
  { cron: '30 2 * * *', timezone: 'Europe/Rome' },
  undefined,
];

/** A database whose rows carry the start of their transaction, and the polls of one firehose. */
class World {
  nowMs = Date.parse('2026-10-24T23:40Z');
  cursor = {};
  rows = [];
  runs = [];
  settleMs = 5 * MINUTE_MS;

  constructor(skewMs) {
    this.skewMs = skewMs;
  }

  schedule(timing, isNew = false) {
    const entry = scheduleEntry(this.cursor, timing, isNew, this.nowMs);
    if (entry) CURSOR_RULES.apply(this.cursor, JSON.parse(JSON.stringify(entry)));
  }

  request() {
    CURSOR_RULES.apply(this.cursor, { type: 'request', atMs: ++this.nowMs });
  }

  begin(forMs, isHidden) {
    const atMs = this.nowMs + this.skewMs;
    this.rows.push({ id: String(this.rows.length), atMs, commitMs: this.nowMs + forMs, isHidden, sent: 0 });
  }

  poll() {
    const transactions = this.rows
      .filter(({ commitMs }) => commitMs > this.nowMs)
      .map(({ id, atMs, isHidden }) => ({ id, name: `number ${id}`, startMs: isHidden ? undefined : atMs }));
    const look = {
      ...withStarts({ atMs: this.nowMs + this.skewMs, transactions }, this.cursor.look),
      seenMs: this.nowMs,
    };
    CURSOR_RULES.apply(this.cursor, { type: 'look', look, requestMs: this.cursor.request?.atMs });
    const plan = planOf(this.cursor, this.runs.at(-1), this.settleMs, this.nowMs);
    if (!plan.ready) return plan;
    const { fromMs = -Infinity, toMs } = plan.ready.window;
    for (const row of this.rows) if (row.commitMs <= this.nowMs && row.atMs >= fromMs && row.atMs < toMs) row.sent++;
    this.runs.push(plan.ready);
    return plan;
  }
}

describe("a query's runs", () => {
  it('send each row once, whatever the transactions, outages, requests and changes', () => {
    const span = fc.oneof(fc.nat(3_000), fc.nat(20 * MINUTE_MS), fc.nat(3_000 * MINUTE_MS));
    const step = fc.oneof(
      { weight: 3, arbitrary: span.map((ms) => (world) => (world.nowMs += ms)) },
      { weight: 3, arbitrary: fc.tuple(span, fc.boolean()).map((given) => (world) => world.begin(...given)) },
      { weight: 4, arbitrary: fc.constant((world) => world.poll()) },
      { weight: 1, arbitrary: fc.constant((world) => world.request()) },
      { weight: 1, arbitrary: fc.constantFrom(...TIMINGS).map((timing) => (world) => world.schedule(timing)) },
      { weight: 1, arbitrary: fc.constantFrom(0, 1_500, 9 * MINUTE_MS).map((ms) => (world) => (world.settleMs = ms)) },
    );
    const skew = fc.constantFrom(0, -10 * MINUTE_MS, 10 * MINUTE_MS);
    const property = fc.property(skew, fc.array(step, { minLength: 30, maxLength: 60 }), (skewMs, steps) => {
      const world = new World(skewMs);
      world.schedule(TIMINGS[0]);
      for (const act of steps) act(world);
      world.schedule(undefined);
      world.nowMs += 4_000 * MINUTE_MS;
      world.request();
      for (let plan; (plan = world.poll()).isDue;) world.nowMs += plan.sleepMs ?? 0;
      assert.deepEqual(
        world.rows.filter(({ sent }) => sent !== 1),
        [],
      );
    });
    fc.assert(property, { seed: 17, numRuns: 150 });
  });

  it('make up an outage in one run, and owe nothing for the times before a schedule was saved', () => {
    const world = new World(0);
    world.schedule({ cron: '0 22 * * *', timezone: 'Europe/Rome' });
    assert.equal(world.poll().isDue, false);
    world.nowMs = Date.parse('2026-10-28T12:00Z');
    world.schedule({ cron: '0 6 * * *' });
    assert.equal(new Date(world.poll().ready.window.toMs).toISOString(), '2026-10-27T21:00:00.000Z');
    assert.deepEqual(world.poll(), { isDue: false, nextMs: Date.parse('2026-10-29T06:00Z') });

    world.nowMs = Date.parse('2026-11-20T12:00Z');
    world.schedule({ cron: '0 6 * * *' }, true);
    assert.equal(world.poll().isDue, false);
  });

  it('give a manual run its turn while the schedule is always due', () => {
    const world = new World(0);
    world.schedule({ everyMs: MINUTE_MS });
    world.nowMs += 10 * MINUTE_MS;
    world.request();
    for (let run = 0; run < 3; run++, world.nowMs += 2 * MINUTE_MS) world.poll();
    assert.deepEqual(
      world.runs.map(({ isManual }) => isManual),
      [false, true, false],
    );
  });

  it("wait for settle by the database's clock, for a replica, and for a prepared transaction", () => {
    const world = new World(-MINUTE_MS);
    world.schedule({ cron: '0 0 * * *' });
    const toMs = (world.nowMs = Date.parse('2026-10-25T00:00Z'));
    const { waiting, sleepMs } = world.poll();
    assert.deepEqual(
      { sleepMs, isClock: /clock to reach 2026-10-25T00:05:00Z/.test(waiting.cause) },
      { sleepMs: 6 * MINUTE_MS, isClock: true },
    );

    const atMs = toMs + 60 * MINUTE_MS;
    const causeWith = (look) =>
      planOf({ ...world.cursor, look: { ...look, seenMs: atMs } }, undefined, world.settleMs, atMs).waiting?.cause;
    assert.match(causeWith({ atMs, transactions: [], replayedMs: toMs }), /the replica/);
    const earlier = { atMs: toMs + 1, transactions: [{ id: 'a', startMs: toMs - 1 }] };
    assert.match(
      causeWith(withStarts({ atMs, transactions: [{ id: 'b', name: 'b', isPrepared: true }] }, earlier)),
      /the end of b/,
    );
    assert.equal(causeWith(withStarts({ atMs, transactions: [{ id: 'c', name: 'c' }] }, earlier)), undefined);
  });

  it('have one time for a cron line that a change of the clocks skips or repeats', () => {
    const cases = [
      ['30 2 * * *', 'Europe/Rome', ['2027-03-27T01:30', '2027-03-28T01:30', '2027-03-29T00:30']],
      ['30 2 * * *', 'Europe/Rome', ['2027-10-30T00:30', '2027-10-31T00:30', '2027-11-01T01:30']],
      ['30 * * * *', 'Europe/Rome', ['2027-10-30T23:30', '2027-10-31T00:30', '2027-10-31T01:30', '2027-10-31T02:30']],
      ['0 0 * * *', 'America/Havana', ['2027-03-13T05:00', '2027-03-14T05:00', '2027-03-15T04:00']],
      ['0 0 29 2 *', undefined, ['2028-02-29T00:00', '2032-02-29T00:00']],
    ];
    for (const [cron, timezone, texts] of cases) {
      const times = texts.map((text) => Date.parse(`${text}Z`));
      const timing = { cron, timezone };
      assert.deepEqual(
        times.slice(0, -1).map((timeMs) => nextTimeOf(timing, timeMs)),
        times.slice(1),
      );
      assert.deepEqual(
        times.slice(1).map((timeMs) => lastTimeOf(timing, timeMs - 1)),
        times.slice(0, -1),
      );
      assert.deepEqual(
        times.map((timeMs) => lastTimeOf(timing, timeMs)),
        times,
      );
    }
  });

  for (const url of ['postgres://host/db', 'mysql://host/db'])
    it(`are refused for a window that loses or repeats rows, on ${url}`, () => {
      const faultOf = (text) => {
        const query = /^(\(?select|with)/.test(text) ? text : `select * from t where ${text}`;
        return sqlSchema.safeParse({ connection_string: url, query }).error?.issues[0].message ?? 'accepted';
      };
      const window = 'at >= :from and at < :to';
      const cases = [
        ['at >= :from and at <= :to', /includes both.*Write >= :from and < :to/],
        ['(:from <= t.at) and (:to) >= (at)', /includes both/],
        ['at>=cast(:from as timestamp) and at<=:to::timestamp order by 1', /includes both/],
        ['date(at) >= :from::date and date(at) <= :to::date', /includes both.*date\(:to\)/],
        [`${window} union all select * from u where at >= :from and at <= :to`, /includes both/],
        [`(${window}) or (made > :from and made < :to)`, /leaves out both/],
        ['select * from t join u on u.at > :from and :to > u.at left join v on true', /leaves out both/],
        ['date(at) between date(:from) and date(:to)', /BETWEEN.*date\(:to\)/],
        ['at between (:from) and (:to)', /BETWEEN/],
        ['at >= date(:from) and at < :to', /only one/],
        ['at >= :from and at < cast(:to as date)', /only one/],
        ['date(at) >= :from and date(at) < :to', url.startsWith('mysql') ? /day is over/ : /accepted/],
        ['cast(at as date) >= (:from) and cast(at as date) < (:to)', /day is over/],
        ['date(at) > date(:from) and date(at) <= date(:to)', /day is over/],
        ["date_trunc('hour', at) >= :from and date_trunc('hour', at) < :to", /column itself/],
        ['select :to, id from t where at >= :from', /no :to/],
        [`made >= :from or ${window}`, /no :to/],
        [`n = 1 and (made >= :from or (${window}))`, /no :to/],
        [`${window} union all select * from u where at >= :from`, /no :to/],
        ['at >= :to and at < :from', /wrong way round/],
        ["at >= ':from' and at < ':to'", /Remove the quotes/],
        ["date_format(at, '%Y-%m-%d') >= :from and date_format(at, '%Y-%m-%d') < :to", /column itself/],
        [
          `with d as (select date_trunc('day', made) at, sum(n) from t group by 1) select * from d where ${window}`,
          /column itself/,
        ],
        [
          "select * from (select n, date_trunc('day', made) as at from t) d where d.at >= :from and d.at < :to",
          /column itself/,
        ],
        [`${window} order by id limit 2`, /LIMIT/],
        [`(select * from t where ${window} fetch first 2 rows only);`, /LIMIT/],
        [`${'('.repeat(5_000)}${window}`, /levels/],
        ...[
          'at > :from and at <= :to',
          ':from <= at and :to > at',
          '(made >= :from or at >= :from) and greatest(made, at) < :to',
          `(n = 1 or n = 2) and ${window} union select * from u where n = 0`,
          `${window} and not exists (select 1 from u where u.at >= :from or u.made < :from)`,
          'with w as (select * from t where at < :to) select * from w where at >= :from or made >= :from',
          'select id from t where at >= :from or made >= :from group by id having max(at) < :to',
          `select * from (select date_trunc('day', at) as at from t where ${window}) d`,
          "date_format(at, '%Y-%m-%d %T') >= :from and date_format(at, '%Y-%m-%d %T') < :to",
          `(${window}) or (made >= :from and made < :to)`,
          'day >= date(:from) and day < :to::date',
          'day >= date(:from) and day <= date(:to) - 1',
          "at >= :from - interval '1' hour and at < :to",
          'at < :to limit 5',
          `select :to as until, at > :from as later, t.limit, (select 1 from u limit 1) from t where ${window}`,
          'select * from t join p on p.at <= :to and :to between p.a and p.b where t.at >= :from and t.at < :to',
          `n between 1 and 2 and ${window}`,
          'with w as (select :to as t) select * from u, w where at >= :from and at < w.t',
        ].map((text) => [text, /accepted/]),
      ];
      for (const [text, expected] of cases) assert.match(faultOf(text), expected, text);
    });

  it('are refused at once for a query or a connection string that cannot be right', () => {
    const faultOf = (query, connection_string = 'postgres://host/db') =>
      sqlSchema.safeParse({ connection_string, query }).error?.issues[0].message;
    assert.match(faultOf('select * from t where at >= :from'), /no :to/);
    assert.match(faultOf('select * from t where at between :from and :to'), /both ends/);
    assert.match(faultOf('select $1'), /no parameters/);
    assert.match(faultOf('-- select\ndelete from t'), /must be a SELECT/);
    assert.match(faultOf("select 1 into outfile 'x'", 'mysql://host/db'), /INTO/);
    assert.match(faultOf('select 1', 'mysql://user:12#34@host/db'), /percent-encoded/);
    assert.equal(faultOf(`(select t.into, data ? 'a', "x;y" from t);`, 'postgres://host/db?user=a@b'), undefined);
  });
});
