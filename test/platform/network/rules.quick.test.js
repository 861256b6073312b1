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

  for (const [NO_PROXY, direct, proxied] of [
    ['*', ['a.test', '10.0.0.1'], []],
    ['corp.test', ['corp.test', 'A.Corp.Test:8443', 'corp.test.'], ['notcorp.test', 'corp.test.other']],
    [' .a.test , *.B.test,,', ['a.test', 'x.a.test', 'x.b.test'], ['c.test']],
    ['a.test:8443,b.test:443', ['a.test:8443', 'b.test'], ['a.test', 'b.test:8443']],
    ['10.0.0.0/8,192.0.2.1,0.2.2', ['10.9.9.9', '192.0.2.1'], ['11.0.0.1', '192.0.2.11', '192.0.2.2']],
    ['::1,[2001:db8::1]:8443,fd00::/8', ['[::1]', '[2001:db8::1]:8443', '[fd12::3]'], ['[2001:db8::1]', '0.0.0.1']],
    ['10.0.0.0/99,10.0.0.0/x,/,.', [], ['10.0.0.0', 'a.test']],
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

  for (const [what, env, message] of [
    ['is never assumed', { MINIO_ENDPOINT }, /set MINIO_ACCESS_KEY/],
    ['has one value', { MINIO_ENDPOINT, MINIO_CREDENTIALS: 'iam' }, /must be aws/],
    ['needs an endpoint', { MINIO_CREDENTIALS: 'aws' }, /set MINIO_ENDPOINT/],
    ['excludes keys', { MINIO_ENDPOINT, MINIO_CREDENTIALS: 'aws', MINIO_ACCESS_KEY: 'key' }, /not both/],
  ]) {
    it(what, () => assert.throws(() => readSettings({ QUAYSIDE_HOME, ...env }), { type: 'BadConfiguration', message }));
  }
});
