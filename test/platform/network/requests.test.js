import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ShareClient } from '#dist/connectors/delta-sharing/share-client.js';
import { checkHosts } from '#dist/connectors/http/check-hosts.js';
import { fetchFile } from '#dist/connectors/http/fetch-file.js';
import { httpSchema } from '#dist/connectors/http/schema.js';
import { HttpWriter } from '#dist/connectors/http/writer.js';
import { redact } from '#dist/domain/redaction.js';
import { nodeAgent, nodeResponse } from '#dist/platform/http/node-request.js';
import { proxyFor } from '#dist/platform/http/proxy.js';
import { hideSecretsIn } from '#dist/platform/schemas/secrets.js';
import { withEnvironment } from '#dist/test/support/own-environment.js';
import { PrivateAuthority } from '#dist/test/support/private-authority.js';
import { ELSEWHERE, skipWithoutProxies, startDante, startTinyproxy } from '#dist/test/support/proxies.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { startSilentHost } from '#dist/test/support/silent-host.js';
import { TokenServer } from '#dist/test/support/token-server.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { cleanUpAfterEach } from '../../connectors/sftp/sessions.js';
import { serveHttp } from '../../jobs/status/helpers.js';

const { signal } = new AbortController();
const portOf = (url) => new URL(url).port;
const download = (url, oauth2) => fetchFile({ url, oauth2 }, { signal }, ({ body }) => text(body));

/** Resolves to the answers for this many new records. */
async function load(given, count = 1) {
  const settings = hideSecretsIn(httpSchema, httpSchema.parse(given));
  const writer = new HttpWriter(settings, {
    feed: 'f',
    id: 'i',
    signal,
    isResumed: false,
    confirmTurn: async () => {},
  });
  const batch = Array.from({ length: count }, (_, id) => ({ key: `${id}`, before: '', after: `{"id":${id}}` }));
  await writer.send(batch, Promise.resolve()).finally(() => writer.close());
  return batch.map(({ answer }) => answer);
}

/** Each way in which Quayside makes a request. They resolve to true if the server answered. */
const CLIENTS = {
  download: async (url) => (await download(url)) === 'hello',
  load: async (url) => (await load({ create: `POST ${url}` }))[0],
  'Delta Sharing': async (endpoint) => {
    const config = { shareCredentialsVersion: 1, endpoint, bearerToken: 'token' };
    const client = new ShareClient({ config, share: 'a', schema: 'b', table: 'c' }, signal);
    return (await client.version().finally(() => client.close())) === 7;
  },
  'bucket or API': async (address) => {
    const url = new URL(address);
    // A shared agent would resume a TLS session from a test with another authority.
    const agent = nodeAgent(url.protocol === 'https:');
    return (await text(await nodeResponse(url, proxyFor(url), { agent }))) === 'hello';
  },
};

describe('requests through a proxy', () => {
  const password = randomBytes(8).toString('hex');
  const using = cleanUpAfterEach();
  const seen = [];
  let authority, proxy, strict, dante, tlsProxy, server, secure;

  before(async function () {
    skipWithoutProxies(this);
    authority = new PrivateAuthority();
    [proxy, strict, dante, server] = await Promise.all([
      startTinyproxy({ password }),
      startTinyproxy({ hosts: ['127.0.0.3'] }),
      startDante(),
      serveHttp(({ headers, url }, response) => {
        seen.push(headers);
        response
          .writeHead(url === '/forbidden' ? 403 : 200, { 'delta-table-version': 7, connection: 'close' })
          .end('hello');
      }),
    ]);
    [secure, tlsProxy] = await Promise.all([authority.front(portOf(server.url)), authority.front(proxy.port)]);
    secure.url = `https://${secure.address}`;
  });
  after(() => Promise.all([proxy, strict, dante, tlsProxy, server, secure].map((one) => one?.stop())));
  beforeEach(() => (seen.length = 0));

  const through = (url, work, more) =>
    withEnvironment({ HTTP_PROXY: url, HTTPS_PROXY: url, NODE_EXTRA_CA_CERTS: authority.file, ...more }, work);
  const check = (url) => checkHosts(httpSchema.parse({ create: `POST ${url}` }));

  for (const [name, ask] of Object.entries(CLIENTS)) {
    describe(name, () => {
      it("forwards plain HTTP and tunnels HTTPS, and keeps the proxy's login from the server", async () => {
        const before = proxy.requests().length;
        assert.ok(await through(proxy.url, async () => (await ask(server.url)) && ask(secure.url)));
        await until('the proxy has logged both', () => proxy.requests().length >= before + 2);
        const [plain, tunnel] = proxy.requests().slice(before);
        assert.match(plain, new RegExp(`^(GET|POST) ${server.url}/`));
        assert.equal(tunnel, `CONNECT ${secure.address}`);
        assert.deepEqual(
          seen.map((headers) => 'proxy-authorization' in headers),
          [false, false],
        );
      });

      it('uses a proxy that speaks TLS, or SOCKS5', async () => {
        const [connections, logged] = [tlsProxy.connections, dante.log().length];
        const url = `https://staff:${password}@${tlsProxy.address}`;
        assert.ok(await through(url, async () => (await ask(server.url)) && ask(secure.url)));
        assert.ok(tlsProxy.connections >= connections + 2);
        assert.ok(await through(dante.url, () => ask(server.url)));
        await until('the proxy has logged it', () => dante.log().slice(logged).includes('tcp/connect'));
      });

      it("tells the proxy's refusals from the server's", async () => {
        for (const [url, message] of [
          [`http://127.0.0.1:${proxy.port}`, /^The proxy at .* needs a login.*HTTPS?_PROXY/],
          [`http://staff:wrong-one@127.0.0.1:${proxy.port}`, /^The proxy at .* refused the login/],
          [strict.url, /^The proxy at .* does not allow a connection to 127.*NO_PROXY/],
        ]) {
          for (const target of [server.url, secure.url])
            await assert.rejects(
              through(url, () => ask(target)),
              { type: 'ProxyRefused', message },
            );
        }
        assert.deepEqual(seen, []);
      });

      it('leaves out the proxy for a host in NO_PROXY', async () => {
        assert.ok(await through(strict.url, () => ask(secure.url), { no_proxy: ELSEWHERE }));
      });

      it('tries a certificate that is not trusted once, with a proxy or without', async () => {
        for (const env of [{}, { HTTPS_PROXY: proxy.url }]) {
          const before = secure.connections;
          await assert.rejects(
            withEnvironment(env, () => ask(secure.url)),
            {
              type: 'CertificateNotTrusted',
              message: new RegExp(`^The certificate of ${secure.address} .*NODE_EXTRA_CA_CERTS`),
            },
          );
          assert.equal(secure.connections - before, 1);
        }
      });
    });
  }

  it('takes a proxy that is down, or cannot reach the server, for a fault that may pass', async () => {
    const closed = `127.0.0.1:${await freePort()}`;
    for (const scheme of ['http', 'https']) {
      await assert.rejects(
        through(`http://${closed}`, () => download(`${scheme}://${secure.address}`)),
        {
          type: 'NetworkError',
          message: /the proxy at .*, set in HTTPS?_PROXY, does not answer \(ECONNREFUSED\)/,
        },
      );
      await assert.rejects(
        through(proxy.url, () => download(`${scheme}://${closed}`)),
        {
          type: 'NetworkError',
          message: new RegExp(`the proxy at .* could not reach ${closed}`),
        },
      );
    }
  });

  it("passes on the server's own refusal", async () => {
    await assert.rejects(
      through(proxy.url, () => download(`${server.url}/forbidden`)),
      { type: 'AuthenticationFailed' },
    );
  });

  it('stops waiting for a silent proxy when it is told to', async () => {
    const [silent, stop, url] = [await using(startSilentHost()), new AbortController(), new URL(secure.url)];
    const proxied = proxyFor(url, { HTTPS_PROXY: `127.0.0.1:${silent.port}` });
    const asking = nodeResponse(url, proxied, { signal: stop.signal });
    await until('the proxy holds the connection', () => silent.held() === 1);
    stop.abort();
    await assert.rejects(asking, { name: 'AbortError' });
    await until('the connection is closed', () => silent.held() === 0);
  });

  it('checks a target through the proxy, without a request', async () => {
    const noTunnels = await using(startTinyproxy({ tunnels: false }));
    assert.equal(await through(proxy.url, () => check(secure.url)), 'takes a connection');
    assert.equal(await through(proxy.url, () => check(server.url)), 'takes a connection');
    assert.match(await through(noTunnels.url, () => check(server.url)), /^was not tried/);
    await assert.rejects(
      through(strict.url, () => check(secure.url)),
      { type: 'ProxyRefused' },
    );
    await assert.rejects(
      withEnvironment({}, () => check(secure.url)),
      { type: 'CertificateNotTrusted' },
    );
    assert.deepEqual(seen, []);
  });

  it('asks for a token through the proxy', async () => {
    const { settings } = await using(TokenServer.start());
    assert.equal(await through(proxy.url, () => download(server.url, settings)), 'hello');
    await until('the proxy has logged it', () => proxy.requests().includes(`POST ${settings.token_url}`));
  });

  it('names a NODE_EXTRA_CA_CERTS that is missing or holds no certificate', async () => {
    writeFileSync(authority.pathOf('empty.pem'), '');
    for (const name of ['absent.pem', 'empty.pem'])
      await assert.rejects(
        withEnvironment({ NODE_EXTRA_CA_CERTS: authority.pathOf(name) }, () => download(secure.url)),
        {
          type: 'BadConfiguration',
          message: new RegExp(`${name} as NODE_EXTRA_CA_CERTS`),
        },
      );
  });
});

describe('OAuth2', () => {
  const using = cleanUpAfterEach();
  let tokens, api, target;

  beforeEach(async () => {
    [tokens, api] = await Promise.all([using(TokenServer.start()), using(RecordApi.start('id'))]);
    api.intercept = ({ headers }) => (tokens.accepts(headers.authorization) ? undefined : 401);
    target = { ...api.settings, oauth2: tokens.settings };
  });

  const serveFile = () =>
    using(
      serveHttp(({ headers }, response) =>
        response.writeHead(tokens.accepts(headers.authorization) ? 200 : 401).end('file'),
      ),
    );

  it('serves concurrent requests and later runs with one token', async () => {
    const { url } = await serveFile();
    const files = await Promise.all(Array.from({ length: 8 }, () => download(url, tokens.settings)));
    assert.deepEqual(new Set([...files, await download(url, tokens.settings)]), new Set(['file']));
    assert.deepEqual(tokens.requests, [
      { form: { grant_type: 'client_credentials', scope: 'read write' }, isBasic: true },
    ]);
    assert.equal(redact(tokens.issued[0]), '***');
  });

  it('sends the secret as a form field if told to', async () => {
    assert.deepEqual(await load({ ...target, oauth2: { ...tokens.settings, client_auth: 'body' } }), [true]);
    assert.equal(tokens.requests[0].isBasic, false);
  });

  it('renews a token before it expires', async () => {
    const { url } = await serveFile();
    tokens.expiresIn = '0.05';
    await download(url, tokens.settings);
    await sleep(50);
    await download(url, tokens.settings);
    assert.equal(tokens.issued.length, 2);
  });

  it('renews a token once that is revoked during a load, and loses no record', async () => {
    tokens.expiresIn = undefined;
    const { intercept } = api;
    api.intercept = (request) => {
      if (api.requests.length === 100) tokens.revokeAll();
      return intercept(request);
    };
    assert.deepEqual(new Set(await load(target, 300)), new Set([true]));
    assert.deepEqual({ records: api.records.size, tokens: tokens.requests.length }, { records: 300, tokens: 2 });
  });

  it('stops if the new token is refused too', async () => {
    api.intercept = () => 401;
    await assert.rejects(load(target, 50), { type: 'LoadRefused', message: /scope and rights/ });
    assert.deepEqual({ requests: api.requests.length, tokens: tokens.requests.length }, { requests: 2, tokens: 2 });
  });

  it('tries a wrong secret once, and does not repeat it', async () => {
    const wrong = { ...target, oauth2: { ...tokens.settings, client_secret: 'not-the-secret' } };
    await assert.rejects(load(wrong, 50), {
      type: 'AuthenticationFailed',
      message:
        /HTTP 401 \(invalid_client: No client has \*\*\* \(\*\*\*\)\).*load\.http\.oauth2\. .*set client_auth: body/,
    });
    assert.deepEqual({ requests: api.requests.length, tokens: tokens.requests.length }, { requests: 0, tokens: 1 });
    await assert.rejects(checkHosts(httpSchema.parse(wrong)), { type: 'AuthenticationFailed' });
  });

  it('asks once when the client is disabled during a load', async () => {
    api.intercept = async () => {
      if (api.requests.length < 40) return undefined;
      tokens.faults.push(400);
      await sleep(api.requests.length % 16);
      return 401;
    };
    await assert.rejects(load(target, 100), { type: 'AuthenticationFailed' });
    assert.equal(tokens.requests.length, 2);
  });

  it('retries a token server that is busy, and names a URL that gives no token', async () => {
    tokens.faults.push(404, 200, 503);
    for (const status of [404, 200])
      await assert.rejects(load(target), { type: 'BadConfiguration', message: new RegExp(`${status}.*token URL`) });
    assert.deepEqual(await load(target), [true]);
    assert.equal(tokens.requests.length, 4);
  });

  it('keeps the token from another origin, and does not renew it for that one', async () => {
    const seen = [];
    const other = await using(
      serveHttp(({ headers }, response) => response.writeHead(401).end(void seen.push(headers))),
    );
    const own = await using(serveHttp((_, response) => response.writeHead(302, { location: other.url }).end()));
    await assert.rejects(download(own.url, tokens.settings), { type: 'AuthenticationFailed' });
    assert.deepEqual(
      seen.map(({ authorization }) => authorization),
      [undefined],
    );
    assert.equal(tokens.requests.length, 1);
  });
});
