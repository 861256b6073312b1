import assert from 'node:assert/strict';
import { crashPlaces } from '#dist/test/crash/places.js';
import { FTP_SERVERS } from '#dist/test/support/ftp-servers.js';

describe('firehoses to a folder, an FTPS server and a bucket', () => {
  it('deliver every accepted message exactly once while the lines are cut and the workers are killed', async function () {
    if (!FTP_SERVERS.ProFTPD.isInstalled && process.env.CI !== 'true') this.skip();
    const { fired, places } = await crashPlaces({ seed: 1, forMs: 0 });
    assert.deepEqual(Object.keys(fired).sort(), [
      'FTPS: cut a reply',
      'FTPS: cut a request',
      "FTPS: lose a rename's reply",
      'S3: cut a reply',
      'S3: cut a request',
      'folder: unmount',
      'kill both workers during deliveries',
    ]);
    for (const { accepted, files } of Object.values(places))
      assert.ok(accepted > 100 && files > 3, JSON.stringify(places));
  }).timeout(300_000);
});
