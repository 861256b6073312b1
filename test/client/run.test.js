import assert from 'node:assert/strict';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles, TestSource } from '../jobs/pull/helpers.js';

describe('quayside run', () => {
  let stack, server, up;
  before(async () => {
    [stack, server] = await Promise.all([Stack.start(), startFaultServer()]);
    putFiles(server.folder, { 'a.txt': 'one' });
    up = await stack.serve('up');
  });
  after(() => Promise.all([stack.stop(), server.stop()]));

  async function starterOf({ name }) {
    const { events } = await stack.services.temporal.workflow.getHandle(`pull/${name}`).fetchHistory();
    return Number.parseInt(events[0].workflowExecutionStartedEventAttributes.identity);
  }

  it("has the home's API start the pull, and follows it", async () => {
    const source = await TestSource.create(stack, server);
    assert.match(await stack.output(['run', source.name]), /1 file .* 1 new version/);
    assert.equal(await starterOf(source), up.child.pid);
  });

  it('leaves alone an API that uses another bucket', async () => {
    const source = await TestSource.create(stack, server);
    const { status } = await stack.run(['run', source.name, '--detach'], { MINIO_BUCKET: 'another' });
    assert.equal(status, 2);
    await assert.rejects(starterOf(source), /not found/i);
  });

  it('is cancelled only by a name that exists', async () => {
    const source = await TestSource.create(stack, server);
    assert.match(await stack.output(['cancel', source.name]), /no pull is running/);
    assert.equal((await stack.run(['cancel', 'mistyped'])).status, 2);
  });

  it('starts the pull itself once that API is gone', async () => {
    await Promise.all([up.stop('SIGKILL'), stack.serve('worker')]);
    const source = await TestSource.create(stack, server);
    const command = stack.spawn(['run', source.name]);
    assert.equal((await command.finished).status, 0);
    assert.equal(await starterOf(source), command.child.pid);
    await source.assertHolds({ 'a.txt': 'one' });
  });
});
