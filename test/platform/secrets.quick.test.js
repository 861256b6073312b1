import assert from 'node:assert/strict';
import { z } from 'zod';
import { redact } from '#dist/domain/redaction.js';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { hideSecretsIn, masked, secret } from '#dist/platform/schemas/secrets.js';

describe('redaction', () => {
  it('hides secrets as they are and as JSON writes them, and not the settings of a column called url', () => {
    const feed = {
      match: 'glob-of-feed',
      columns: { url: { from: 'name-in-file' } },
      load: { http: { headers: { A: 'in-header' } } },
    };
    hideSecretsIn(sourceSchema, { sftp: { password: 'quo"ted' }, feeds: { tokens: feed } });
    assert.equal(
      redact('quo"ted quo\\"ted in-header glob-of-feed name-in-file'),
      '*** *** *** glob-of-feed name-in-file',
    );
  });

  it('keeps a mark through whatever is added to its schema, and marks no other setting', () => {
    const text = z.string();
    const schema = z.object({
      described: secret(text).describe('A secret.'),
      checked: secret(text).min(1).refine(Boolean),
      wrapped: secret(text).optional().default('a'),
      plain: text,
    });
    assert.deepEqual(masked(schema, { described: 'a', checked: 'a', wrapped: 'a', plain: 'a' }), {
      described: '*',
      checked: '*',
      wrapped: '*',
      plain: 'a',
    });
  });
});
