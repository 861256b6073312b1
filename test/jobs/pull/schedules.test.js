import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { getLastRun } from '#dist/jobs/pull/last-run.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from './helpers.js';

describe('sources and their schedules', () => {
  let stack, server;
  const sftp = (settings) => ({ ...server.connection, directory: '/', ...settings });
  const json = async (...args) => JSON.parse(await stack.output([...args, '--json']));
  const lastRun = (name) => getLastRun(stack.services.store, name);

  function apply(sources, ...flags) {
    writeFileSync(join(stack.folder, 'quayside.yaml'), stringify({ sources }));
    return json('apply', ...flags);
  }

  before(async () => {
    stack = await Stack.start();
    await stack.serve('worker');
  });
  beforeEach(async () => (server = await startFaultServer()));
  afterEach(async () => {
    await apply({}, '--prune');
    await server.stop();
  });
  after(() => stack.stop());

  it('makes the stored sources and schedules match the file', async () => {
    const daily = { sftp: sftp(), schedule: { cron: '0 6 * * *', timezone: 'Asia/Tokyo' } };
    assert.equal((await apply({ daily }, '--dry-run'))[0].change, 'created');
    assert.deepEqual(await json('schedule', 'list'), []);
    await apply({ daily, other: daily });
    assert.match((await json('schedule', 'list'))[0].next, /T21:00:00Z$/);

    await json('schedule', 'pause', 'daily');
    assert.deepEqual(await apply({ daily: { sftp: sftp({ password: 'changed' }), schedule: { every: '1h' } } }), [
      {
        source: 'daily',
        change: 'updated',
        settings: ['sftp.password', 'schedule.cron', 'schedule.timezone', 'schedule.every'],
      },
      { source: 'other', change: 'kept', settings: [] },
    ]);
    assert.deepEqual(
      (await json('schedule', 'list')).map(({ source, paused }) => [source, paused]),
      [
        ['daily', true],
        ['other', false],
      ],
    );

    await apply({ daily: { sftp: sftp() } }, '--prune');
    for (const args of [
      ['schedule', 'trigger', 'daily'],
      ['schedule', 'resume', 'other'],
      ['run', 'other'],
      ['run', '../format.json'],
      ['run'],
    ]) {
      assert.equal((await stack.run(args)).status, 2, args.join(' '));
    }
  });

  it('fires on either day where a cron line names both, as a crontab does', async () => {
    await apply({ either: { sftp: sftp(), schedule: { cron: '0 6 1 * MON' } } });
    const { nextActionTimes } = (await stack.services.temporal.schedule.getHandle('pull/either').describe()).info;
    assert.ok(nextActionTimes[1] - nextActionTimes[0] <= 7 * 86_400_000);
  });

  it('stores nothing of a file whose cron is wrong', async () => {
    await assert.rejects(
      apply({ good: { sftp: sftp() }, bad: { sftp: sftp(), schedule: { cron: '0 25 * * *' } } }),
      /status 2[^]*line \d+: sources.bad.schedule.cron/,
    );
    assert.deepEqual(await stack.services.vault.names('sources/'), []);
  });

  it('fires, and never overlaps a manual run in either order', async () => {
    putFiles(server.folder, { 'a.txt': 'first' });
    const gates = [];
    server.faults.before = ({ type }) => (type === 'opendir' ? new Promise((open) => gates.push(open)) : undefined);
    await apply({ often: { sftp: sftp(), schedule: { every: '1s' } } });
    await until('the schedule fires', () => gates.length === 1);

    const manual = stack.spawn(['run', 'often']);
    await until('the manual run waits', () => manual.stderr.includes('being pulled already'));
    await json('schedule', 'pause', 'often');
    gates[0]();
    await until('the manual run starts', () => gates.length === 2);
    await json('schedule', 'resume', 'often');
    const { workflow, schedule } = stack.services.temporal;
    await until('a scheduled run is skipped', async () => {
      const { recentActions } = (await schedule.getHandle('pull/often').describe()).info;
      return (
        recentActions.length > 1 && (await workflow.result(recentActions.at(-1).action.workflow.workflowId)).skipped
      );
    });
    delete server.faults.before;
    gates[1]();
    assert.equal((await manual.finished).status, 0);
    assert.equal(server.counts.mostOpenSockets, 1);
    assert.equal((await json('history', 'often/a.txt')).length, 1);
  });

  it('spends one login on a wrong password, however many scheduled runs share it', async () => {
    const wrong = { sftp: sftp({ password: 'wrong password' }), schedule: { cron: '0 0 1 1 *' } };
    const trigger = async (name) => {
      const before = await lastRun(name);
      await stack.services.temporal.schedule.getHandle(`pull/${name}`).trigger('BUFFER_ONE');
      await until(`${name} has run`, async () => (await lastRun(name))?.runId !== before?.runId);
      return (await lastRun(name)).failure?.type;
    };
    await apply({ one: wrong, two: wrong, three: wrong });
    assert.deepEqual(await Promise.all(['one', 'two', 'three'].map(trigger)), Array(3).fill('AuthenticationFailed'));
    assert.equal(server.counts.logins, 1);

    assert.equal((await stack.run(['run', 'one'])).status, 3);
    assert.equal(server.counts.logins, 2);
    await apply({ one: { ...wrong, sftp: sftp() } });
    assert.equal(await trigger('one'), undefined);
  });

  it('pulls twelve business units at once over at most four connections', async () => {
    const units = Array.from({ length: 12 }, (_, index) => `italy_unit${index}`);
    const filesOf = (unit) =>
      Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`${index}.txt`, `${unit} ${index}`]));
    for (const unit of units) putFiles(join(server.folder, 'italy', unit), filesOf(unit));
    await apply(
      Object.fromEntries(
        units.map((unit) => [unit, { sftp: sftp({ directory: undefined, root: '/', business_unit: unit }) }]),
      ),
    );
    const sources = units.map((unit) => new TestSource(stack, unit));
    const summaries = await Promise.all(sources.map((source) => source.pull()));
    assert.deepEqual(
      summaries.map(({ attempts }) => attempts),
      Array(12).fill(1),
    );
    for (const source of sources) await source.assertHolds(filesOf(source.name));
    assert.ok(server.counts.mostOpenSockets <= 4);
  });

  it('brings back the schedule of a stored source that the file lacks', async () => {
    await apply({ orphan: { sftp: sftp(), schedule: { cron: '0 6 1 1 *' } } });
    const { schedule } = stack.services.temporal;
    const isListed = async () => (await json('schedule', 'list')).some(({ source }) => source === 'orphan');
    await until('it is listed', isListed);
    await schedule.getHandle('pull/orphan').delete();
    const isThere = () =>
      schedule
        .getHandle('pull/orphan')
        .describe()
        .catch(() => false);
    await until('an apply has brought it back', () => apply({}).then(isThere));
  });
});
