import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { segmentsPrefix } from '#dist/jobs/firehose/keys.js';
import { FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

// No worker runs here, so nothing connects to these servers.
const NOWHERE = { connection: { host: 'sftp.example.com', port: 22, username: 'acme', password: 'first-password' } };

describe('the HTTP API, while Temporal is down', () => {
  let stack, node, api, otherNode, id;
  const refusal = async (request) => request.then(({ status, body }) => `${status} ${body.error}: ${body.message}`);

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    const nodes = await Promise.all([stack.serve('api'), stack.serve('api')]);
    [node] = nodes;
    [api, otherNode] = nodes.map(({ url }) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    id = await api.create(NOWHERE, { max_size_mb: 1 });
  });
  after(() => stack.stop());

  it('answers a new configuration with the same document, an id, and masks', async () => {
    const documentWith = (user_id, password) => ({
      output: {
        type: 'SFTP',
        target: 'sftp.example.com:22',
        sftp: {
          period: '1d',
          basic_auth: { user_id, password },
          file: { path: 'folder/file.csv', extension: 'csv', separator: ';', max_size_mb: 100 },
        },
      },
    });
    const { status, body } = await api.call('POST', '/v1/configs', documentWith('acme', 'secret'), {
      authorization: `Bearer ${api.token}`,
    });
    assert.deepEqual([status, body], [201, { id: body.id, ...documentWith('*', '*') }]);
    assert.deepEqual((await otherNode.call('GET', `/v1/configs/${body.id}`)).body, body);
    assert.deepEqual(
      (await api.call('GET', '/v1/configs')).body.find((one) => one.id === body.id),
      body,
    );
  });

  it('keeps a secret for "*", unless the server it goes to has changed', async () => {
    const jump = { host: 'jump.example.com', username: 'hop', password: 'jump-password' };
    const { body } = await api.call('POST', '/v1/configs', firehoseDocument(NOWHERE, {}, { jump }));
    const put = (document) => api.call('PUT', `/v1/configs/${body.id}`, document);
    assert.deepEqual(body.output.sftp.jump, { host: 'jump.example.com', username: '*', password: '*' });
    assert.deepEqual((await put(body)).body, body);
    const { config } = await stack.services.vault.get(`firehoses/${body.id}`);
    assert.deepEqual(
      [config.output.sftp.basic_auth.password, config.output.sftp.jump.password],
      ['first-password', 'jump-password'],
    );

    const moved = (change) => put(JSON.parse(JSON.stringify(body).replace(change, 'other.example')));
    assert.match(await refusal(moved('sftp.example')), /^400 .*basic_auth.user_id: .*output.target has changed/);
    assert.match(await refusal(moved('jump.example')), /^400 .*basic_auth.user_id: .*jump.host has changed/);
    assert.match(await refusal(api.call('POST', '/v1/configs', body)), /^400 .*no stored value/);
  });

  it('names the field at fault in a configuration', async () => {
    const cases = [
      [firehoseDocument(NOWHERE, { period: '5m' }), /output.sftp.file.period: /],
      [firehoseDocument(NOWHERE, { period: '1h' }, { period: '1d' }), /file.period: differs/],
      [firehoseDocument(NOWHERE, { path: undefined }), /file.path: is required/],
      [firehoseDocument(NOWHERE, { path: 'a/../b.csv' }), /file.path: must not hold "\.\."/],
      [
        firehoseDocument(NOWHERE, { max_size_mb: 101, seperator: ',' }),
        /file.max_size_mb: .*file.seperator: is not a known field/,
      ],
      [firehoseDocument(NOWHERE, { timezone: 'Mars/Olympus' }), /file.timezone: /],
      [firehoseDocument(NOWHERE, { pgp: { public_key: 'no key' } }), /public_key/],
      [firehoseDocument(NOWHERE, {}, { private_key: 'no key' }), /private_key/],
      [firehoseDocument({ connection: { ...NOWHERE.connection, port: 70_000 } }), /output.target: /],
      ['{"password": hunter2}', /^(?!.*hunter2).*not valid JSON/],
    ];
    for (const [document, cause] of cases) {
      const answer = await refusal(api.call('POST', '/v1/configs', document));
      assert.match(answer, /^400 /);
      assert.match(answer, cause);
    }
  });

  it('refuses bad requests by their cause, and stores nothing of them', async () => {
    const unknown = crypto.randomUUID();
    const wide = Object.fromEntries(Array.from({ length: 2_001 }, (_, n) => [`f${n}`, n]));
    const bomb = Buffer.concat(Array(200).fill(gzipSync(Buffer.alloc(10_000_000, ' '))));
    const gzip = { 'content-encoding': 'gzip' };
    const hostile = [
      '/etc/passwd',
      '../a.csv',
      'a/../../b',
      'a\\b',
      'C:a.csv',
      '~/a.csv',
      '.ssh/authorized_keys',
      'a\tb',
      'a/',
      'a//b',
      '\xff',
      'x'.repeat(300),
    ];
    const cases = [
      [/^400 BadData: .*line 2, byte 6: expected a value/, id, '[{"a":1},\n{"a":}]'],
      [/^400 .*at its end/, id, '{"a":"b'],
      [/^400 .*JSON object/, id, '42'],
      [/^400 .*JSON object/, id, '[{"a":1},"b"]'],
      [/^400 .*JSON object/, id, ''],
      [/^400 .*application\/x-ndjson/, id, '{"a":1}\n{"a":2}'],
      [/^400 .*UTF-8/, id, Buffer.from('{"a":"é"}', 'latin1')],
      [/^400 .*64 levels/, id, `{"a":${'['.repeat(1_000_000)}`],
      [/^400 .*2000 fields/, id, wide],
      [/^413 .*16.0 MB/, id, `{"a":"${'x'.repeat(16_000_000)}"}`],
      [/^413 .*once inflated/, id, bomb, gzip],
      [/^400 .*cannot be inflated/, id, '{}', gzip],
      [/^415 .*Content-Encoding/, id, '{}', { 'content-encoding': 'br' }],
      [/^413 .*Message 2 .*max_size_mb/, id, [{}, { a: Array(200_000).fill({}) }]],
      [/^413 .*max_size_mb/, id, Buffer.alloc(1_000_001), { 'content-type': 'image/png' }],
      [/^400 .*Idempotency-Key/, id, {}, { 'idempotency-key': 'k'.repeat(256) }],
      [new RegExp(`^404 .*${unknown}`), `${id},${unknown}`, {}],
      [/^404 /, '..%2Fformat.json', {}],
      [/^400 .*firehose-ids/, '', {}],
      [/^401 .*wrong/, id, {}, { authorization: 'guess' }],
      ...hostile.map((path) => [/^400 BadRequest: file-path must/, id, {}, { 'file-path': path }]),
    ];
    for (const [cause, ...request] of cases) assert.match(await refusal(api.post(...request)), cause);
    assert.match(await refusal(new FirehoseApi(api.url).call('GET', '/v1/configs')), /^401 .*missing/);
    assert.deepEqual(await stack.keys('_quayside/pending/'), []);

    await api.send(id, `{"a":${'['.repeat(63)}${']'.repeat(63)}}`);
    const { window, backlog } = (await otherNode.call('GET', '/v1/firehoses')).body.find((one) => one.id === id);
    assert.equal(window.messages + backlog.unsealed_messages, 1);
  });

  it('lets a send-only token send to its firehoses alone, until it is revoked', async () => {
    const other = await api.create(NOWHERE);
    const { token, ...listed } = (await api.call('POST', '/v1/tokens', { name: 'shop', firehoses: [id] })).body;
    const producer = new FirehoseApi(otherNode.url, token);
    await producer.send(id, {});
    assert.match(await refusal(producer.post(`${id},${other}`, {})), new RegExp(`^403 .*${other}`));
    for (const path of ['/v1/configs', '/v1/tokens', `/v1/configs/${id}/status`])
      assert.match(await refusal(producer.call('GET', path)), /^403 /);
    assert.deepEqual((await api.call('GET', '/v1/tokens')).body, [listed]);
    for (const key of await stack.keys()) assert.ok(!(await stack.services.store.get(key)).includes(token));

    await producer.send(id, {});
    assert.equal((await api.call('DELETE', `/v1/tokens/${listed.id}`)).status, 204);
    assert.match(await refusal(producer.post(id, {})), /^401 .*revoked/);
  });

  it('lets requests that come apart share one write under QUAYSIDE_INTAKE_LINGER', async () => {
    const lingering = await stack.serve('api', { QUAYSIDE_INTAKE_LINGER: '2s' });
    const producer = new FirehoseApi(lingering.url, api.token);
    const [slow, quick] = [await api.create(NOWHERE), await api.create(NOWHERE)];
    const first = producer.send(slow, { n: 1 });
    // Time enough for a node that does not linger to store two segments.
    for (const n of [1, 2]) await api.send(quick, { n });
    await Promise.all([first, producer.send(slow, { n: 2 })]);
    const segmentsOf = async (firehose) => (await stack.keys(segmentsPrefix(firehose, 'messages'))).length;
    assert.deepEqual([await segmentsOf(slow), await segmentsOf(quick)], [1, 2]);
    await lingering.stop();

    const { status, stderr } = await stack.run(['api'], { QUAYSIDE_INTAKE_LINGER: 'soon' });
    assert.deepEqual([status, stderr.includes('QUAYSIDE_INTAKE_LINGER')], [2, true]);
  });

  it('serves an OpenAPI document made from its schemas', async () => {
    const { paths } = (await new FirehoseApi(api.url).call('GET', '/openapi.json')).body;
    const { output } = paths['/v1/configs'].post.requestBody.content['application/json'].schema.properties;
    const separators = output.oneOf.map(({ properties: { type, ...rest } }) => {
      const kind = type.const ?? type.enum[0];
      return [kind, rest[kind.toLowerCase()].properties.file.properties.separator.default];
    });
    assert.deepEqual(Object.fromEntries(separators), { SFTP: ';', FTP: ';', S3: ';', FOLDER: ';' });
    assert.deepEqual(
      paths['/v1/webhook'].post.parameters.map(({ name }) => name),
      ['firehose-ids', 'file-path', 'idempotency-key'],
    );
    assert.deepEqual(Object.keys(paths['/v1/configs/{id}']).sort(), ['delete', 'get', 'put']);
  });

  it('answers 429 while it holds too much, and takes messages again afterwards', async () => {
    const large = await api.create(NOWHERE);
    const senders = [1, 2, 3].map(() => new AbortController());
    const unfinished = senders.map(({ signal }) => {
      const body = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.alloc(90_000_000)) });
      const headers = { authorization: api.token, 'content-type': 'image/png' };
      return fetch(`${api.url}/v1/webhook?firehose-ids=${large}`, {
        method: 'POST',
        headers,
        body,
        duplex: 'half',
        signal,
      });
    });
    const refused = await Promise.race(unfinished);
    assert.deepEqual([refused.status, refused.headers.get('retry-after')], [429, '1']);
    for (const sender of senders) sender.abort();
    await Promise.allSettled(unfinished);
    await until(
      'there is room again',
      async () => (await api.post(large, Buffer.alloc(80_000_000), { 'content-type': 'image/png' })).status === 202,
    );
  });

  it('answers 503 while the store is down, and stops cleanly', async () => {
    await stack.killServer('minio');
    const { status, headers } = await api.post(id, {});
    assert.deepEqual([status, headers.get('retry-after')], [503, '5']);
    await stack.startServer('minio');
    await api.send(id, {});
    assert.equal((await node.stop()).status, 0, node.stderr);
  });
});
