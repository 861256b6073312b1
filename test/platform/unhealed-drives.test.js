import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { createMinioClient } from '#dist/platform/store/minio-client.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';
import { freePort, LOOPBACK } from '#dist/worker/local/ports.js';
import { findServer } from '#dist/worker/local/programs.js';

describe('a MinIO whose drives still hold deleted objects', () => {
  const folder = scratchFolder('drives');
  const drives = [1, 2, 3, 4].map((number) => join(folder, `drive-${number}`));
  const keys = Array.from({ length: 1_100 }, (_, number) => `queue/new-${1_000 + number}`);
  let minio, store;

  before(async () => {
    const address = `${LOOPBACK}:${await freePort()}`;
    const settings = {
      endpoint: `http://${address}`,
      accessKey: 'quayside',
      secretKey: 'a secret key',
      bucket: 'bucket',
      region: 'us-east-1',
    };
    // MINIO_CI_CD lets the drives be folders of one disk.
    const env = {
      HOME: folder,
      MINIO_ROOT_USER: settings.accessKey,
      MINIO_ROOT_PASSWORD: settings.secretKey,
      MINIO_CI_CD: 'on',
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
    };
    minio = spawn(await findServer('minio'), ['server', '--quiet', '--address', address, ...drives], {
      env,
      stdio: 'ignore',
    });
    await until('MinIO is up', async () => (store = await openStore(settings).catch(() => undefined)));
    await store.put(keys[0], '');
    for (const [number, drive] of drives.entries()) {
      const copyTo = (key) => cpSync(join(drive, 'bucket', keys[0]), join(drive, 'bucket', key), { recursive: true });
      keys.slice(1).forEach(copyTo);
      // Each drive was away while other objects were deleted.
      for (let count = 0; count < 1_100; count++) copyTo(`queue/deleted-${number}-${count}`);
    }
  });
  after(() => minio.kill('SIGKILL') && once(minio, 'exit'));

  it('is listed whole', async () => {
    const plain = await createMinioClient(store.settings).listObjectsV2Query('bucket', 'queue/', '', '', 1_000, '');
    assert.deepEqual({ shown: plain.objects.length, isTruncated: plain.isTruncated }, { shown: 0, isTruncated: false });

    const list = async (...given) => (await store.listAll(...given)).map(({ key }) => key);
    assert.deepEqual(await list('queue/'), keys);
    assert.deepEqual(await list(''), ['_quayside/format.json', ...keys]);
    assert.deepEqual(await list('queue/', { limit: 1 }), keys.slice(0, 1));
    assert.deepEqual(await list('queue/', { startAfter: keys[4], limit: 2 }), keys.slice(5, 7));
    assert.deepEqual(await list(keys[7]), [keys[7]]);
    assert.deepEqual(await list('nothing/'), []);
    assert.deepEqual(
      (await store.folders('')).filter((name) => name !== '_quayside'),
      ['queue'],
    );
  });
});
