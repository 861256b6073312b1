import assert from 'node:assert/strict';
import { readSettings } from '#dist/platform/settings.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { freePort } from '#dist/worker/local/ports.js';
import { ServerProcess } from '#dist/worker/local/server-process.js';

describe('local servers', () => {
  it('of two homes that start together take different ports', async () => {
    const wanted = [await freePort(), await freePort()];
    const servers = ['one', 'other'].map(
      (name) => new ServerProcess(readSettings({ QUAYSIDE_HOME: scratchFolder(name) }), 'minio'),
    );
    try {
      const ports = (await Promise.all(servers.map((server) => server.ensureRunning(wanted)))).flat();
      assert.equal(new Set(ports).size, 4);
      assert.ok(ports.includes(wanted[0]));
    } finally {
      await Promise.all(servers.map((server) => server.stop()));
    }
  });
});
