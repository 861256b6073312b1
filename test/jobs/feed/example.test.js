import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

describe('the job-offers example', () => {
  it("brings a CMS in line with a partner's XML feed", async () => {
    const main = fileURLToPath(import.meta.resolve('#dist/examples/job-offers/main.js'));
    const { stdout } = await promisify(execFile)(process.execPath, [main]);
    assert.match(stdout, /3 records, 1 created, 1 updated, 1 deleted, 0 errors/);
    const offers = stdout.match(/\{.*/g).map((line) => JSON.parse(line));
    const shown = Object.fromEntries(
      offers.map(({ reference, city, salary, published }) => [reference, [city, salary, published]]),
    );
    assert.deepEqual(shown, {
      '0041': ['Laval', 31500, '2027-01-04'],
      '0042': ['Rennes', 52000, '2027-01-04'],
      '0044': ['Retiers', 33200.5, '2027-01-05'],
    });
  });
});
