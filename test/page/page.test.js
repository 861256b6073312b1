import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import which from 'which';
import { Site } from './site.js';

// Each `<name>.suite.js` here exports a function that takes the site and declares tests. To run one: `--grep "<name>:"`.
// The suites share the stack, so no two may give a source the same name.
// `basics` counts all sources, so it is first. `outages` ends the API, so it is last.
const rank = (file) => ({ 'basics.suite.js': -1, 'outages.suite.js': 1 })[file] ?? 0;
const files = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith('.suite.js'))
  .sort((one, other) => rank(one) - rank(other));
const suites = await Promise.all(files.map((file) => import(`./${file}`)));

describe('the status page, in Chromium', () => {
  const site = new Site();

  before(async function () {
    const chromiumPath = which.sync('chromium', { nothrow: true });
    if (!chromiumPath && process.env.CI !== 'true') {
      console.log('    Skipped: chromium is not on PATH.');
      this.skip();
    }
    assert.ok(chromiumPath, 'CI needs chromium on PATH');
    await site.start(chromiumPath);
  });
  after(() => site.stop());

  files.forEach((file, index) =>
    describe(file.replace('.suite.js', ':'), () => {
      before(() => site.openTab());
      suites[index].default(site);
      after(() => site.closeTab());
    }),
  );
});
