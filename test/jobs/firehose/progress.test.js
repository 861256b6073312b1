import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { segmentAt, segmentName, segmentsPrefix } from '#dist/jobs/firehose/keys.js';
import { readStatus } from '#dist/jobs/status/read-status.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const LIMIT_MS = 6_000;

describe('the status of a delivery', () => {
  let stack, api, worker;
  const partners = [];
  const problemsOf = async (id) => (await readStatus(stack.services)).problems.filter(({ subject }) => subject === id);
  const problemOf = async (id) =>
    (await until('it is a problem', async () => (await problemsOf(id))[0], 30_000)).message;
  const sendFile = (id, text = 'x') => api.send(id, text, { 'content-type': 'text/plain' });
  async function firehoseTo(faults, sftp) {
    const partner = await startFaultServer({ faults });
    partners.push(partner);
    return { partner, id: await api.create(partner, {}, sftp) };
  }
  /** Every problem that shows before the backlog is gone. */
  async function problemsUntilDelivered(id) {
    const seen = [];
    while ((await api.status(id)).backlog.oldest) seen.push(...(await sleep(200).then(() => problemsOf(id))));
    return seen;
  }

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms', QUAYSIDE_PROGRESS_LIMIT: `${LIMIT_MS}ms` } });
    const [node, started] = await Promise.all([stack.serve('api'), stack.serve('worker')]);
    [api, worker] = [new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN), started];
  });
  after(() => Promise.all([stack.stop(), ...partners.map((partner) => partner.stop())]));

  it('is a problem with its cause when the partner is down, silent, hung or full, until the file is out', async () => {
    const [down, silent, hung, flapping, full, open] = await Promise.all([
      firehoseTo({}),
      firehoseTo({ silentConnections: Infinity }),
      firehoseTo({ stall: { during: 'write', offset: 0 } }),
      firehoseTo({ stall: { during: 'write', offset: 0, times: Infinity } }, { stall_timeout: '1s' }),
      firehoseTo({ diskFull: true }),
      firehoseTo({}),
    ]);
    await down.partner.stop();
    await Promise.all([
      api.send(open.id, { n: 1 }),
      ...[down, silent, hung, flapping, full].map(({ id }) => sendFile(id)),
    ]);
    assert.match(await problemOf(down.id), /^No progress since .*, with 1 file waiting\. NetworkError: .*127\.0\.0\.1/);
    assert.match(await problemOf(silent.id), /does not answer the login/);
    assert.match(await problemOf(hung.id), /has stopped answering during an upload/);
    assert.match(await problemOf(flapping.id), /answered nothing for 1 s/);
    assert.match(await problemOf(full.id), /disk or quota/);
    assert.deepEqual([silent.partner.fired, hung.partner.fired], [['silentConnections'], ['stall']]);
    assert.deepEqual([(await api.status(hung.id)).state, await problemsOf(open.id)], ['stalled', []]);

    await down.partner.start();
    assert.equal((await api.flush(down.id)).state, 'delivered');
    assert.deepEqual(await problemsOf(down.id), []);
  });

  it('is no problem during a blip, a long upload after it, or a wait behind that upload', async () => {
    const blocks = 80;
    const before = ({ type }) => (type === 'write' ? sleep((1.5 * LIMIT_MS) / blocks) : undefined);
    const { partner, id } = await firehoseTo({ dropConnections: 3, before }, { max_connections: 1 });
    const queued = await api.create(partner, {}, { max_connections: 1 });
    await sendFile(id, 'x'.repeat(blocks * 32_768));
    await until('the upload has begun', () => partner.counts.writes > 0);
    await sendFile(queued);
    assert.deepEqual(await Promise.all([id, queued].map(problemsUntilDelivered)), [[], []]);
    assert.deepEqual({ drops: partner.fired.length, opens: partner.counts.opens }, { drops: 3, opens: 2 });
  });

  it('is a problem when no worker takes the files up', async () => {
    const { id } = await firehoseTo({});
    await worker.stop('SIGKILL');
    await sendFile(id);
    assert.match(await problemOf(id), /No worker is sending/);
  });

  it('counts all of 3,200 requests in the open window', async () => {
    const { store } = stack.services;
    const { id } = await firehoseTo({});
    // A worker would compact these small segments, as it does not those of 100 kB and more.
    await worker.stop('SIGKILL');
    await api.send(id, { n: 0 });
    const prefix = segmentsPrefix(id, 'messages');
    const [key] = await stack.keys(prefix);
    const [segment, body] = [segmentAt(key, 0), await store.get(key)];
    // Stored as an API node would, which takes far longer over it.
    const next = (n) => store.put(prefix + segmentName({ ...segment, sequence: segment.sequence + n }), body);
    await pLimit(16).map(
      Array.from({ length: 3_199 }, (_, n) => n + 1),
      next,
    );
    const { window, partial_counts } = await api.status(id);
    assert.deepEqual({ messages: window.messages, partial_counts }, { messages: 3_200, partial_counts: undefined });
  });
});
