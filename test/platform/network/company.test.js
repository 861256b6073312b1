import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { openStore } from '#dist/platform/store/open-store.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { PrivateAuthority } from '#dist/test/support/private-authority.js';
import { skipWithoutProxies, startTinyproxy } from '#dist/test/support/proxies.js';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { RoleServer } from '#dist/test/support/role-server.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { parquetOf, SharedTable } from '#dist/test/support/shared-table.js';
import { SharingServer } from '#dist/test/support/sharing-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { TokenServer } from '#dist/test/support/token-server.js';
import { until } from '#dist/test/support/wait.js';
import { apply, serveHttp } from '../../jobs/status/helpers.js';

const portOf = (url) => new URL(url).port;

function writeEnvFile(folder, variables) {
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(join(folder, '.env'), lines.join(''));
}

describe("an installation inside a company's network, set up in .env", () => {
  const password = randomBytes(8).toString('hex');
  const alerts = [];
  let stack, proxy, authority, role, tokens, records, sharing, partner, web, fronts, inside, node;

  before(async function () {
    skipWithoutProxies(this);
    authority = new PrivateAuthority();
    [stack, proxy, tokens, records, sharing, partner, web] = await Promise.all([
      Stack.start(),
      startTinyproxy({ password }),
      TokenServer.start(),
      RecordApi.start('id'),
      SharingServer.start(),
      startOpenSsh(),
      serveHttp(async (request, response) => {
        if (request.method === 'POST') return response.end(void alerts.push(await text(request)));
        response.writeHead(tokens.accepts(request.headers.authorization) ? 200 : 401).end('id;name\n1;a\n2;b\n');
      }),
    ]);
    records.intercept = ({ headers }) => (tokens.accepts(headers.authorization) ? undefined : 401);
    role = await RoleServer.start(stack.services.store.settings);
    fronts = {
      store: await authority.front(portOf(stack.env.MINIO_ENDPOINT)),
      temporal: await authority.front(stack.env.TEMPORAL_ADDRESS.split(':')[1], 'h2'),
      web: await authority.front(portOf(web.url)),
    };
    writeEnvFile(stack.folder, {
      HTTPS_PROXY: proxy.url,
      http_proxy: proxy.url,
      NODE_EXTRA_CA_CERTS: authority.file,
      QUAYSIDE_SWEEP_EVERY: '2s',
      QUAYSIDE_ALERT_URL: `https://${fronts.web.address}/alerts`,
      ...role.env('container'),
    });
    inside = {
      MINIO_ENDPOINT: `https://${fronts.store.address}`,
      MINIO_CREDENTIALS: 'aws',
      MINIO_ACCESS_KEY: undefined,
      MINIO_SECRET_KEY: undefined,
      TEMPORAL_ADDRESS: fronts.temporal.address,
      TEMPORAL_TLS: 'true',
    };
    const url = `https://${fronts.web.address}/items.csv`;
    const [oauth2, wrong] = [tokens.settings, { ...tokens.settings, client_secret: 'not-the-secret' }];
    const feedWith = (login) => ({ key: 'id', load: { http: { ...records.settings, oauth2: login } } });
    const sources = {
      items: { url, oauth2, feed: feedWith(oauth2) },
      lake: { s3: { endpoint: inside.MINIO_ENDPOINT, bucket: 'lake', directory: 'in/', credentials: 'aws' } },
      locked: { url, oauth2: wrong },
      unloaded: { url, oauth2, feed: feedWith(wrong) },
    };
    await apply(stack, sources, inside);
    node = await stack.serve('up', inside);
  });
  after(() => {
    const servers = [stack, proxy, role, tokens, records, sharing, partner, web, ...Object.values(fronts ?? {})];
    return Promise.all(servers.map((one) => one?.stop()));
  });

  const tunnelsTo = ({ address }) => proxy.requests().filter((request) => request === `CONNECT ${address}`).length;
  const runElsewhere = (args, env, cwd = scratchFolder('elsewhere')) =>
    new QuaysideProcess(args, { cwd, env }).finished;

  it("pulls and loads with a token, a role's keys and the private authority, all through the proxy", async () => {
    await stack.output(['run', 'items'], inside);
    assert.deepEqual(new Set(records.records.keys()), new Set(['1', '2']));
    assert.equal(tokens.issued.length, 1);
    assert.ok(proxy.requests().includes(`POST ${records.url}`));
    for (const front of Object.values(fronts))
      assert.ok(front.connections > 0 && tunnelsTo(front) >= front.connections);
    assert.ok(role.paths.includes('/container'));
    assert.deepEqual(
      proxy.requests().filter((request) => request.includes(role.url)),
      [],
    );
  });

  it("pulls from a partner's bucket with the role's keys", async () => {
    const lake = await openStore({ ...stack.services.store.settings, bucket: 'lake' });
    await lake.put('in/a.csv', 'whole');
    await stack.output(['run', 'lake'], inside);
    assert.deepEqual(filesIn(join(stack.env.INPUTS_DIR, 'lake')), { 'a.csv': 'whole' });
    assert.ok(tunnelsTo(fronts.store) >= fronts.store.connections);
  });

  it('gives status 3 after one request for a wrong client secret, of a source or of a target', async () => {
    for (const source of ['locked', 'unloaded']) {
      const before = tokens.requests.length;
      const { status, stderr } = await stack.run(['run', source], inside);
      assert.match(stderr, /AuthenticationFailed: .*invalid_client/);
      assert.deepEqual({ status, requests: tokens.requests.length - before }, { status: 3, requests: 1 });
    }
  });

  it('reads a share with an OAuth profile whose token is revoked, and delivers through an SFTP proxy', async () => {
    const table = new SharedTable({ n: 'long' });
    table.commit({ add: [await parquetOf('SELECT 7::BIGINT AS n', {}, 'seven')] });
    const { token_url: tokenEndpoint, client_id: clientId, client_secret: clientSecret } = tokens.settings;
    const oauth = {
      shareCredentialsVersion: 2,
      type: 'oauth_client_credentials',
      tokenEndpoint,
      clientId,
      clientSecret,
    };
    const config = { ...oauth, endpoint: sharing.profile.endpoint };
    const issued = tokens.issued.length;
    // The share takes only the second token.
    sharing.faultFor = () => void (sharing.token = tokens.issued[issued + 1] ?? sharing.token);
    const document = {
      ...firehoseDocument(partner, {}, { proxy: proxy.url }),
      input: sharing.share('t', table, { config }),
    };
    const { status, body } = await new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN).call(
      'POST',
      '/v1/configs',
      document,
    );
    assert.equal(status, 201);
    assert.ok(![password, clientSecret].some((secret) => JSON.stringify(body).includes(secret)));
    await until('the file is delivered', () =>
      Object.keys(filesIn(partner.folder)).some((name) => name.endsWith('.csv')),
    );
    assert.deepEqual(Object.values(filesIn(partner.folder)), ['n\n7\n']);
    assert.equal(tokens.issued.length - issued, 2);
    assert.deepEqual(
      sharing.requests.filter(({ kind }) => kind === 'file').map(({ headers }) => headers.authorization),
      [undefined],
    );
    for (const part of ['/storage/', '/delta-sharing/', `CONNECT 127.0.0.1:${partner.port}`])
      assert.ok(
        proxy.requests().some((request) => request.includes(part)),
        part,
      );
  });

  it('calls a remote API through the proxy', async () => {
    fronts.api = await authority.front(portOf(node.url));
    const env = {
      QUAYSIDE_URL: `https://${fronts.api.address}`,
      QUAYSIDE_TOKEN: stack.env.QUAYSIDE_TOKEN,
      https_proxy: proxy.url,
    };
    const untrusted = await runElsewhere(['status'], env);
    assert.match(untrusted.stderr, /CertificateNotTrusted: .*NODE_EXTRA_CA_CERTS/);
    assert.deepEqual({ status: untrusted.status, connections: fronts.api.connections }, { status: 3, connections: 1 });
    const cwd = scratchFolder('laptop');
    writeEnvFile(cwd, { NODE_EXTRA_CA_CERTS: authority.file });
    assert.match((await runElsewhere(['status'], env, cwd)).stdout, /items/);
    assert.equal(tunnelsTo(fronts.api), 2);
  });

  it("gives status 3 for a store's certificate that is not trusted", async () => {
    const { status, stderr } = await runElsewhere(['history', 'items'], {
      ...stack.env,
      MINIO_ENDPOINT: inside.MINIO_ENDPOINT,
    });
    assert.match(stderr, /CertificateNotTrusted: .*NODE_EXTRA_CA_CERTS/);
    assert.equal(status, 3);
  });

  it('keeps its own local servers away from the proxy', async () => {
    const [cwd, unused] = [scratchFolder('local'), await startTinyproxy()];
    const variables = ['http_proxy', 'https_proxy', 'HTTP_PROXY', 'HTTPS_PROXY'].map((name) => [name, unused.url]);
    const env = { ...Object.fromEntries(variables), NODE_USE_ENV_PROXY: '1', QUAYSIDE_LISTEN: '127.0.0.1:0' };
    writeFileSync(join(cwd, 'quayside.yaml'), JSON.stringify({ sources: { own: { feed: { key: 'id' } } } }));
    writeFileSync(join(cwd, 'a.csv'), 'id;name\n1;a\n');
    const up = new QuaysideProcess(['up'], { cwd, env });
    try {
      await up.ready();
      for (const args of [['apply'], ['ingest', 'own', 'a.csv'], ['status']])
        assert.equal((await runElsewhere(args, env, cwd)).status, 0, args[0]);
      assert.deepEqual(unused.requests(), []);
    } finally {
      await Promise.all([up.stop(), unused.stop()]);
    }
  });

  it('posts its alerts through the proxy', async () => {
    await until('an alert has come', () => alerts.some((alert) => alert.includes('locked')));
    assert.ok(tunnelsTo(fronts.web) >= fronts.web.connections);
  });

  it('shows no password, secret, token or key anywhere', async () => {
    const [{ SecretAccessKey, Token }] = role.issued;
    for (const secret of [password, tokens.secret, 'not-the-secret', ...tokens.issued, SecretAccessKey, Token]) {
      assert.deepEqual(await findSecret(stack, secret), []);
      assert.ok(!alerts.join().includes(secret));
    }
  });
});
