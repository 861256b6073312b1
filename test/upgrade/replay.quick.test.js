import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { WORKFLOW_BUNDLE } from '#dist/worker/temporal-workers.js';
import * as workflows from '#dist/workflows/index.js';
import { FIXTURES } from './fixture.js';

const recorded = readdirSync(FIXTURES, { recursive: true })
  .filter((path) => /histories.+\.json$/.test(path))
  .map((path) => ({ workflowId: path, history: JSON.parse(readFileSync(join(FIXTURES, path), 'utf8')) }));

async function replayErrors(histories) {
  const errors = [];
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle: WORKFLOW_BUNDLE }, histories)) {
    if (error) errors.push(`${workflowId}: ${error.name}: ${error.message}`);
  }
  return errors;
}

describe('workflows that an earlier release started', () => {
  before(() =>
    Runtime.install({
      logger: new DefaultLogger('ERROR', () => {}),
      telemetryOptions: { logging: { filter: 'ERROR', forward: {} } },
    }),
  );

  it('are recorded for every type', () => {
    const types = new Set(
      recorded.map(({ history }) => history.events[0].workflowExecutionStartedEventAttributes.workflowType.name),
    );
    assert.deepEqual(new Set(Object.keys(workflows)), types);
  });

  it('replay on this code', async () => {
    assert.deepEqual(await replayErrors(recorded), []);
  });

  it('do not replay once a step is altered', async () => {
    const { history } = structuredClone(recorded.find(({ workflowId }) => workflowId.endsWith('pull-completed.json')));
    history.events.find(
      (event) => event.activityTaskScheduledEventAttributes,
    ).activityTaskScheduledEventAttributes.activityType.name = 'somethingElse';
    assert.match((await replayErrors([{ workflowId: 'altered', history }])).join(), /DeterminismViolationError/);
  });
});
