import assert from 'node:assert/strict';
import fc from 'fast-check';
import { hideToken, redact } from '#dist/domain/redaction.js';
import { parseProxy, proxyFor } from '#dist/platform/http/proxy.js';
import { readSettings } from '#dist/platform/settings.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

describe('the choice of a proxy', () => {
  const hostFor = (url, env) => proxyFor(new URL(url), env)?.host;

  it('follows the scheme, prefers lower case, and takes an address without a scheme', () => {
    const env = {
      HTTPS_PROXY: 'http://upper',
      https_proxy: 'lower:3128',
      HTTP_PROXY: 'socks5://plain',
      http_proxy: '',
    };
    assert.deepEqual([hostFor('https://a.test', env), hostFor('http://a.test', env)], ['lower', 'plain']);
    assert.equal(hostFor('https://a.test', { HTTP_PROXY: 'http://plain' }), undefined);
  });

  for (const { NO_PROXY, direct, proxied } of [
    { NO_PROXY: '*', direct: ['a.test', '10.0.0.1'], proxied: [] },
    {
      NO_PROXY: 'corp.test',
      direct: ['corp.test', 'A.Corp.Test:8443', 'corp.test.'],
      proxied: ['notcorp.test', 'corp.test.other'],
    },
    { NO_PROXY: ' .a.test , *.B.test,,', direct: ['a.test', 'x.a.test', 'x.b.test'], proxied: ['c.test'] },
    { NO_PROXY: 'a.test:8443,b.test:443', direct: ['a.test:8443', 'b.test'], proxied: ['a.test', 'b.test:8443'] },
    {
      NO_PROXY: '10.0.0.0/8,192.0.2.1,0.2.2',
      direct: ['10.9.9.9', '192.0.2.1'],
      proxied: ['11.0.0.1', '192.0.2.11', '192.0.2.2'],
    },
    {
      NO_PROXY: '::1,[2001:db8::1]:8443,fd00::/8',
      direct: ['[::1]', '[2001:db8::1]:8443', '[fd12::3]'],
      proxied: ['[2001:db8::1]', '0.0.0.1'],
    },
    { NO_PROXY: '10.0.0.0/99,10.0.0.0/x,/,.', direct: [], proxied: ['10.0.0.0', 'a.test'] },
  ]) {
    it(`reads NO_PROXY=${NO_PROXY}`, () => {
      const isDirect = (host) => !hostFor(`https://${host}`, { HTTPS_PROXY: 'http://proxy', NO_PROXY });
      assert.deepEqual([...direct, ...proxied].filter(isDirect), direct);
    });
  }

  it('gets back any percent-encoded password, and hides it', () => {
    const isKept = (password) =>
      parseProxy(`http://staff:${encodeURIComponent(password)}@proxy:1`, 'proxy').password === password &&
      redact(password) === '***';
    const passwords = fc.string({ unit: 'grapheme' }).map((text) => `password-${text}`);
    fc.assert(fc.property(passwords, isKept), { seed: 1 });
  });

  it('refuses what is not the URL of a proxy, without quoting it', () => {
    for (const HTTP_PROXY of ['ftp://u:word@proxy', 'http://u:1#word@proxy', 'http://u:1/word@proxy', 'http://'])
      assert.throws(
        () => hostFor('http://a.test', { HTTP_PROXY }),
        ({ type, message }) => type === 'BadConfiguration' && !/\bword/.test(message),
      );
  });
});

describe('the hidden tokens', () => {
  it('are bounded in number, and keep the one that is in use', () => {
    for (let count = 0; count < 5_000; count++) [`token-${count}-end`, 'token-in-use'].forEach(hideToken);
    assert.equal(redact('token-0-end token-in-use token-4999-end'), 'token-0-end *** ***');
  });
});

describe('MINIO_CREDENTIALS', () => {
  const QUAYSIDE_HOME = scratchFolder('home');
  const MINIO_ENDPOINT = 'https://store.test';

  for (const { what, env, message } of [
    { what: 'is never assumed', env: { MINIO_ENDPOINT }, message: /set MINIO_ACCESS_KEY/ },
    { what: 'has one value', env: { MINIO_ENDPOINT, MINIO_CREDENTIALS: 'iam' }, message: /must be aws/ },
    { what: 'needs an endpoint', env: { MINIO_CREDENTIALS: 'aws' }, message: /set MINIO_ENDPOINT/ },
    {
      what: 'excludes keys',
      env: { MINIO_ENDPOINT, MINIO_CREDENTIALS: 'aws', MINIO_ACCESS_KEY: 'key' },
      message: /not both/,
    },
  ]) {
    it(what, () => assert.throws(() => readSettings({ QUAYSIDE_HOME, ...env }), { type: 'BadConfiguration', message }));
  }
});
