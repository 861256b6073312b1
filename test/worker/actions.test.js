import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { runningPull } from '#dist/jobs/pull/pull-workflows.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Stack } from '#dist/test/support/stack.js';
import { startTemporalProxy } from '#dist/test/support/temporal-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { apply, clientOf, rows, serveHttp } from '../jobs/status/helpers.js';

describe('what Temporal Cloud would bill', () => {
  let stack, proxy, partner, client, download;
  const beats = () => proxy.calls.RecordActivityTaskHeartbeat ?? 0;
  const progress = async () => (await runningPull(stack.services.temporal, 'slow'))?.progress;

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1s' } });
    proxy = await startTemporalProxy(stack.env.TEMPORAL_ADDRESS);
    partner = await serveHttp((_request, response) => {
      download = response.writeHead(200, { 'content-length': 100_000_000 });
      download.write(Buffer.alloc(1_000_000));
    });
    const [up] = await Promise.all([
      stack.serve('up', { TEMPORAL_ADDRESS: proxy.address }),
      stack.serve('worker', { TEMPORAL_ADDRESS: proxy.address }),
      apply(stack, { slow: { url: `${partner.url}/large.bin` } }),
    ]);
    client = clientOf(stack, up);
  });
  after(async () => {
    await stack.stop();
    proxy.stop();
    partner.stop();
  });

  it('is no workflow for the sweeps between the hours, which still find what is pending', async () => {
    const feed = await TestFeed.declare(stack, 'unannounced', { key: ['sku'] });
    await feed.record(rows(2));
    const loaded = async () => (await client.status()).feeds.find(({ name }) => name === 'unannounced')?.loaded;
    assert.equal((await until('the sweep has woken the feed', loaded)).records, 2);
    const { spec } = await stack.services.temporal.schedule.getHandle('sweep').describe();
    assert.equal(spec.intervals[0].every, 3_600_000);
  });

  it('is a heartbeat every 5 s, and one more for news or a cancellation', async () => {
    await client.run('slow');
    const first = await until('progress shows', async () => (await progress())?.bytes);
    download.write(Buffer.alloc(2_000_000));
    await until('it moves', async () => (await progress()).bytes > first);

    const [before, startedMs] = [beats(), performance.now()];
    await sleep(4_000);
    assert.ok(beats() - before <= 2 + (performance.now() - startedMs) / 5_000, `${beats() - before} heartbeats`);

    // Right after a beat, the next regular one is furthest away. Waiting for it would take ten looks.
    const seen = beats();
    await until('the next beat', () => beats() > seen);
    const pull = stack.services.temporal.workflow.getHandle('pull/slow');
    await pull.cancel();
    await until('Temporal has passed it on', async () => !(await pull.describe()).raw.pendingWorkflowTask);
    const looksBefore = proxy.calls.DescribeWorkflowExecution;
    await until('the download is closed', () => download.closed);
    const looks = proxy.calls.DescribeWorkflowExecution - looksBefore;
    assert.ok(looksBefore > 0 && looks < 5, `${looksBefore} looks before, and ${looks} after`);
  });
});
