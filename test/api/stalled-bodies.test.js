import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { freePort } from '#dist/worker/local/ports.js';
import { clientOf } from '../jobs/status/helpers.js';

describe('request bodies that stall', () => {
  let stack, api, webhook;
  const timers = [];
  const agent = new Agent({ keepAlive: true });

  /** Announces `bytes`, and resolves once `first` is on its way. */
  async function begin(path, type, bytes, first) {
    const headers = { authorization: stack.env.QUAYSIDE_TOKEN, 'content-type': type, 'content-length': bytes };
    // Without keep-alive, the server hangs up after a refusal, and a write may fail before the reply is read.
    const posting = request(api.url + path, { method: 'POST', headers, agent }).on('error', () => {});
    const reply = once(posting, 'response').then(async ([response]) => ({
      status: response.statusCode,
      error: (await json(response)).error,
    }));
    await new Promise((resolve) => posting.write(first, resolve));
    return { posting, reply };
  }
  const statusOf = async (type, body) => (await (await begin(webhook, type, body.length, body)).reply).status;

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    api = await stack.serve('api');
    const connection = { host: '127.0.0.1', port: await freePort(), username: 'nobody', password: 'never sent' };
    const { id } = await clientOf(stack, api).firehoses.create(firehoseDocument({ connection }));
    webhook = `/v1/webhook?firehose-ids=${id}`;
  });
  after(() => {
    timers.forEach(clearInterval);
    agent.destroy();
    return stack.stop();
  });

  it('leave room for small messages and are ended, silent or trickling, while a slow one goes through', async () => {
    const quarter = Buffer.alloc(63_985_000);
    const stalled = [];
    for (let count = 0; count < 4; count++) stalled.push(await begin(webhook, 'application/pdf', 90_000_000, quarter));
    const trickling = stalled.splice(2).map(({ posting, reply }) => {
      timers.push(setInterval(() => posting.write('x'), 1_000));
      // A byte that crosses the server's hang-up resets the connection, and the reply is lost.
      return reply.then(
        ({ status }) => status,
        ({ code }) => code,
      );
    });
    stalled.push(await begin('/v1/configs', 'application/json', 100, '{'));
    const slow = await begin(webhook, 'text/plain', 34, 'x');
    let sent = 1;
    timers.push(setInterval(() => sent++ < 34 && slow.posting.write('x'), 1_000));

    const document = Buffer.alloc(2_000_000);
    // Each round trip lets the server read more of what is still in the sockets' buffers.
    for (let count = 0; count < 30; count++) await fetch(`${api.url}/healthz`);
    assert.equal(await statusOf('application/pdf', document), 429);
    for (const length of [10, 50_000, 900_000])
      assert.equal(await statusOf('application/json', JSON.stringify({ text: 'x'.repeat(length) })), 202);

    for (const { reply } of stalled) assert.deepEqual(await reply, { status: 408, error: 'RequestTimeout' });
    for (const ending of trickling) assert.match(String(await ending), /^(408|EPIPE|ECONNRESET)$/);
    assert.equal(await statusOf('application/pdf', document), 202);
    assert.equal((await slow.reply).status, 202);
  });
});
