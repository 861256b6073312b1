import assert from 'node:assert/strict';
import { hideSecretsIn, redact } from '#dist/domain/redaction.js';

describe('redaction', () => {
  it('hides secrets as they are and as JSON writes them, and not the settings of a column called url', () => {
    const feed = {
      match: 'glob-of-feed',
      columns: { url: { from: 'name-in-file' } },
      load: { http: { headers: { A: 'in-header' } } },
    };
    hideSecretsIn({ sftp: { password: 'quo"ted' }, feeds: { tokens: feed } });
    assert.equal(
      redact('quo"ted quo\\"ted in-header glob-of-feed name-in-file'),
      '*** *** *** glob-of-feed name-in-file',
    );
  });
});
