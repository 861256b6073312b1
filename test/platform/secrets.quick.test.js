import assert from 'node:assert/strict';
import { redact } from '#dist/domain/redaction.js';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { hideSecretsIn } from '#dist/platform/schemas/secrets.js';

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
});
