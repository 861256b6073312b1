import assert from 'node:assert/strict';
import { CronExpressionParser } from 'cron-parser';
import fc from 'fast-check';
import { DateTime, IANAZone } from 'luxon';
import { configName } from '#dist/jobs/firehose/firehoses.js';
import { mendSchedules } from '#dist/jobs/firehose/input/schedule.js';
import { setSchedule } from '#dist/platform/temporal/schedules.js';
import { freePort } from '#dist/worker/local/ports.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
/** Far enough ahead that a schedule made today still has to know it. It has the calendar of 2027. */
const YEAR = 2083;

describe('a cron line on the day that the clocks change', () => {
  let stack;
  let schedules = 0;
  before(async () => (stack = await Stack.start()));
  after(() => stack.stop());

  async function scheduled(cron, timezone) {
    const scheduleId = `test/${schedules++}`;
    const workflow = { workflowType: 'none', args: [], summary: 'Nothing' };
    await setSchedule(stack.services.temporal, scheduleId, { timing: { cron, timezone }, ...workflow });
    return scheduleId;
  }

  /** The runs that Temporal lists, to the minute. */
  async function runsOf(scheduleId, fromMs, untilMs) {
    const { startTime } = await stack.services.temporal.workflowService.listScheduleMatchingTimes({
      namespace: 'default',
      scheduleId,
      startTime: { seconds: fromMs / 1000 - 1 },
      endTime: { seconds: untilMs / 1000 - 1 },
    });
    return startTime.map(({ seconds }) => Math.floor(Number(seconds) / 60) * MINUTE);
  }

  async function runsOn(scheduleId, zone, day) {
    const start = DateTime.fromISO(day, { zone });
    const runs = await runsOf(scheduleId, start.toMillis(), start.plus({ days: 1 }).startOf('day').toMillis());
    return runs.map((run) => DateTime.fromMillis(run, { zone }).toFormat('HH:mmZZ'));
  }

  const cases = [
    ['30 2 * * *', 'Europe/Rome', '03-28', '03:30+02:00'],
    ['30 2 * * *', 'Europe/Rome', '10-31', '02:30+02:00'],
    ['30 1 * * *', 'Europe/Rome', '10-31', '01:30+02:00'],
    ['10,30 2 * * *', 'Europe/Rome', '10-31', '02:10+02:00 and 02:30+02:00'],
    ['30 2 * * MON-FRI', 'Europe/Rome', '03-28', ''],
    ['30 2 1 * SUN', 'Europe/Rome', '03-28', '03:30+02:00'],
    ['@daily', 'Europe/London', '10-31', '00:00+01:00'],
    ['30 2 * * *', 'America/New_York', '03-14', '03:30-04:00'],
    ['30 1 * * *', 'America/New_York', '11-07', '01:30-04:00'],
    ['30 2 * * *', 'Australia/Sydney', '10-03', '03:30+11:00'],
    ['15,40 2 * * *', 'Australia/Lord_Howe', '10-03', '02:40+11:00 and 02:45+11:00'],
    ['45 1 * * *', 'Australia/Lord_Howe', '04-04', '01:45+11:00'],
    ['0 0 * * *', 'America/Santiago', '09-05', '01:00-03:00'],
    ['0 6 * * SUN', 'America/Santiago', '09-05', '06:00-03:00'],
    ['0 6 * * SAT', 'America/Santiago', '09-05', ''],
    ['30 23 * * *', 'America/Santiago', '04-03', '23:30-03:00'],
    ['30 23 * * *', 'America/Nuuk', '03-27', '22:30-02:00'],
  ];
  for (const [cron, zone, day, expected] of cases) {
    it(`"${cron}" in ${zone} runs on ${day} at ${expected || 'no time'}`, async () => {
      assert.equal((await runsOn(await scheduled(cron, zone), zone, `${YEAR}-${day}`)).join(' and '), expected);
    });
  }

  it('takes a line that names every minute of those hours', async () => {
    const runs = await runsOn(await scheduled('* 0-5 * * *', 'Europe/Rome'), 'Europe/Rome', `${YEAR}-10-31`);
    assert.deepEqual(
      { runs: runs.length, times: new Set(runs.map((run) => run.slice(0, 5))).size },
      { runs: 360, times: 360 },
    );
  });

  it('runs once on every day, up to the last year that Temporal knows', async () => {
    const [zone, scheduleId] = ['Europe/Rome', await scheduled('30 2 * * *', 'Europe/Rome')];
    for (const year of [new Date().getUTCFullYear() + 1, 2050, 2085, 2099, 2100]) {
      const runs = await runsOf(scheduleId, Date.UTC(year, 0), Date.UTC(year + 1, 0));
      const days = new Set(runs.map((run) => DateTime.fromMillis(run, { zone }).ordinal));
      const { daysInYear } = DateTime.utc(year);
      assert.deepEqual({ runs: runs.length, days: days.size }, { runs: daysInYear, days: daysInYear }, String(year));
    }
  });

  it('agrees with a walk through the minutes, for any line, zone and starting point', async () => {
    const zones = [
      ['Europe/Rome', 'Europe/Dublin', 'America/St_Johns', 'America/Havana', 'America/Santiago', 'America/Nuuk'],
      ['Africa/Cairo', 'Australia/Adelaide', 'Australia/Lord_Howe', 'Pacific/Chatham', 'Antarctica/Troll'],
    ].flat();
    const list = (values) => fc.subarray(values, { minLength: 1 }).map(String);
    const hours = fc.oneof(fc.constantFrom('*', '*/2'), list([0, 1, 2, 3, 4, 22, 23]), list([0, 1, 2, 3]));
    const minutes = fc.oneof(fc.constant('*/15'), list([0, 10, 30, 45, 50]));
    const line = fc
      .tuple(minutes, hours, fc.constantFrom('*', '*', '0', '1-6', '5,6'))
      .map(([m, h, d]) => `${m} ${h} * * ${d}`);
    const property = fc.asyncProperty(line, fc.constantFrom(...zones), fc.nat(36), async (cron, zone, step) => {
      const scheduleId = await scheduled(cron, zone);
      for (const changeMs of changeHours(zone)) {
        const expected = walk(cron, zone, changeMs - 6 * HOUR, changeMs + 6 * HOUR);
        for (const fromMs of [changeMs - 5 * HOUR, changeMs - 3 * HOUR + step * 10 * MINUTE]) {
          const shown = (runs) => runs.map((run) => DateTime.fromMillis(run, { zone }).toISO());
          assert.deepEqual(
            shown(await runsOf(scheduleId, fromMs, changeMs + 5 * HOUR)),
            shown(expected.filter((run) => run >= fromMs && run < changeMs + 5 * HOUR)),
          );
        }
      }
      await stack.services.temporal.schedule.getHandle(scheduleId).delete();
    });
    await fc.assert(property, { seed: 1, numRuns: 60, endOnFailure: true });
  });

  /** As the first release made them: the line and the zone alone. */
  const plainSchedule = (scheduleId, workflowType, args) =>
    stack.services.temporal.schedule.create({
      scheduleId,
      spec: { cronExpressions: ['30 2 * * *'], timezone: 'Europe/Rome' },
      action: { type: 'startWorkflow', workflowType, taskQueue: 'none', args },
    });
  const springRuns = (scheduleId) => runsOn(scheduleId, 'Europe/Rome', `${YEAR}-03-28`);
  const untilCured = async (scheduleId) =>
    assert.deepEqual(await until('it has a run', async () => (await springRuns(scheduleId))[0]), '03:30+02:00');

  it("mends a source's earlier schedule at the next apply, and lists the next run that Temporal has", async () => {
    await plainSchedule('pull/nightly', 'scheduledPull', ['nightly']);
    assert.deepEqual(await springRuns('pull/nightly'), []);
    const source = '{ url: "http://127.0.0.1:0/a.csv", schedule: { cron: "30 2 * * *", timezone: Europe/Rome } }';
    putFiles(stack.folder, { 'quayside.yaml': `sources:\n  nightly: ${source}` });
    await stack.output(['apply']);
    await untilCured('pull/nightly');
    const [{ when, next }] = JSON.parse(await stack.output(['schedule', 'list', '--json']));
    assert.equal(when, '30 2 * * * (Europe/Rome)');
    const nowMs = Math.floor(Date.now() / 1000) * 1000;
    assert.equal(
      next.slice(0, 16),
      new Date((await runsOf('pull/nightly', nowMs, nowMs + 2 * DAY))[0]).toISOString().slice(0, 16),
    );
  });

  it("mends a Delta Sharing input's earlier schedule by itself, once, and with no extra poll", async () => {
    const id = '00000000-0000-4000-8000-000000000000';
    const config = {
      shareCredentialsVersion: 1,
      endpoint: `http://127.0.0.1:${await freePort()}`,
      bearerToken: 'a-token',
    };
    const input = {
      config,
      share: 'a',
      schema: 'b',
      table: 'c',
      scheduler: { cron: '30 2 * * *', timezone: 'Europe/Rome' },
    };
    await stack.services.vault.put(configName(id), {
      id,
      version: 'v1',
      config: { input: { type: 'DELTA_SHARING', delta_sharing: input } },
    });
    await plainSchedule(`input/${id}`, 'pollShare', [id, 'v1']);
    assert.deepEqual(await springRuns(`input/${id}`), []);
    assert.equal(await mendSchedules(stack.services), 1);
    await untilCured(`input/${id}`);
    assert.equal(await mendSchedules(stack.services), 0);
    assert.equal((await stack.services.temporal.schedule.getHandle(`input/${id}`).describe()).info.numActionsTaken, 0);
  });
});

/** The first whole hour after each change of the year. */
function changeHours(zone) {
  const offsetAt = (timeMs) => IANAZone.create(zone).offset(timeMs);
  const steps = (fromMs, count, stepMs) =>
    Array.from({ length: count }, (_, index) => fromMs + index * stepMs).filter(
      (timeMs) => offsetAt(timeMs) !== offsetAt(timeMs + stepMs),
    );
  return steps(Date.UTC(YEAR, 0), 365, DAY).flatMap((dayMs) => steps(dayMs, 24, HOUR).map((hourMs) => hourMs + HOUR));
}

/** What the manual promises, found by looking at the clock every five minutes. */
function walk(cron, zone, fromMs, untilMs) {
  const line = CronExpressionParser.parse(cron, { tz: 'UTC' });
  const clockAt = (timeMs) => timeMs + IANAZone.create(zone).offset(timeMs) * MINUTE;
  const [runs, seen] = [new Set(), new Set()];
  for (let timeMs = fromMs; timeMs < untilMs; timeMs += 5 * MINUTE) {
    const [clock, expected] = [clockAt(timeMs), clockAt(timeMs - 5 * MINUTE) + 5 * MINUTE];
    for (let skipped = expected; skipped < clock; skipped += 5 * MINUTE) {
      const lateMs = timeMs + skipped - expected;
      const isSameDay = Math.floor(clockAt(lateMs) / DAY) === Math.floor(skipped / DAY);
      if (line.includesDate(new Date(skipped))) runs.add(isSameDay ? lateMs : lateMs - (clock - expected));
    }
    if (line.includesDate(new Date(clock)) && (!seen.has(clock) || cron.split(' ')[1] === '*')) runs.add(timeMs);
    seen.add(clock);
  }
  return [...runs].sort((one, other) => one - other);
}
