import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { PAGE, SETTINGS, settingsPage } from '#dist/test/docs/settings-page.js';

const pathsOf = (isWanted) => SETTINGS.filter(isWanted).map(({ path }) => path);

describe('the page of settings', () => {
  it('is up to date (if not, run `npm run docs`)', () => {
    assert.equal(readFileSync(PAGE, 'utf8'), settingsPage());
  });

  it('has a description of every setting, which ends in a full stop', () => {
    assert.deepEqual(
      pathsOf(({ node }) => !node.description?.endsWith('.')),
      [],
    );
  });

  // `.describe()` returns a copy without the mark, so it must come inside `secret()` or after `.optional()`.
  it('marks every credential as a secret', () => {
    const credential =
      /\.(username|user_id|password|passphrase|private_key|sign_key|connection_string|config|url|headers|create|update|delete)$/;
    assert.ok(pathsOf(({ path }) => credential.test(path)).includes('output.sftp.jump.password'));
    assert.deepEqual(
      pathsOf(({ path, isSecret }) => credential.test(path) && !isSecret),
      [],
    );
  });
});
