import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';
import { isListening } from '#dist/worker/local/ports.js';
import { putFiles } from './helpers.js';

describe('quayside download, with nothing running', () => {
  let cwd, server;
  const start = (args, env) => new QuaysideProcess(args, { cwd, env });
  const variables = (unit) => {
    const { host, port, username, password } = server.connection;
    return {
      SFTP_HOST: host,
      SFTP_PORT: String(port),
      SFTP_USERNAME: username,
      SFTP_PASSWORD: password,
      BUSINESS_UNIT: unit,
      SFTP_ROOT: '/out',
    };
  };

  async function assertServersStopped() {
    for (const name of ['temporal', 'minio']) {
      const { pid, ports } = JSON.parse(readFileSync(join(cwd, '.quayside', `${name}.json`), 'utf8'));
      assert.deepEqual([pid, await isListening(ports[0])], [undefined, false], name);
    }
  }

  beforeEach(() => {
    cwd = scratchFolder('download');
    // Any free ports: the usual ones may be wanted by somebody's own servers.
    const record = JSON.stringify({ ports: [0, 0] });
    putFiles(join(cwd, '.quayside'), { 'temporal.json': record, 'minio.json': record });
  });
  afterEach(() => server?.stop());

  it('names every missing variable in one message', async () => {
    const { status, stderr } = await start(['download'], { SFTP_HOST: 'localhost' }).finished;
    assert.equal(status, 2);
    assert.match(stderr, /SFTP_USERNAME, SFTP_PASSWORD, BUSINESS_UNIT/);
  });

  it('fetches the double-underscore directory to disk and raw/, with the variables in .env', async () => {
    server = await startRclone({ password: 'p#w-of-the-partner' });
    const files = {
      'PRODUCT-BASE.txt': 'sku;name\n001;Città\n',
      'photo.bin': randomBytes(5_000_000).toString('base64'),
    };
    putFiles(join(server.folder, 'out/italy/italy__galbani'), { ...files, '.hidden': 'no', 'folder/inner.txt': 'no' });
    writeFileSync(
      join(cwd, '.env'),
      Object.entries(variables('italy_galbani'))
        .map((pair) => `${pair.join('=')}\r\n`)
        .join(''),
    );

    const { status, stdout, stderr } = await start(['download', '--json']).finished;
    assert.equal(status, 0, stderr);
    assert.equal(JSON.parse(stdout).directory, '/out/italy/italy__galbani');
    assert.match(stderr, /attempt 1 of 5[^]*PRODUCT-BASE\.txt/);
    assert.deepEqual(new Set(pathsIn(join(cwd, 'inputs/italy_galbani'))), new Set(Object.keys(files)));
    await assertServersStopped();
    for (const [name, content] of Object.entries(files)) {
      assert.ok(readFileSync(join(cwd, 'inputs/italy_galbani', name), 'utf8') === content);
      assert.ok((await start(['get', `italy_galbani/${name}`, '--stage', 'raw']).finished).stdout === content);
    }
    for (const path of pathsIn(join(cwd, '.quayside')))
      assert.ok(!readFileSync(join(cwd, '.quayside', path)).includes('of-the-partner'), path);
  });

  it('serves twelve business units at once', async () => {
    server = await startRclone();
    const units = Array.from({ length: 12 }, (_, index) => `italy_unit${index}`);
    for (const unit of units) putFiles(join(server.folder, 'out/italy', unit), { 'a.txt': unit });
    const results = await Promise.all(units.map((unit) => start(['download'], variables(unit)).finished));
    for (const [index, unit] of units.entries()) {
      assert.equal(results[index].status, 0, results[index].stderr);
      assert.equal(readFileSync(join(cwd, 'inputs', unit, 'a.txt'), 'utf8'), unit);
    }
    await assertServersStopped();
  });

  it('is not blocked by one that was killed', async () => {
    server = await startFaultServer({ faults: { stall: { during: 'read', offset: 2 } } });
    putFiles(join(server.folder, 'out/italy/italy_a'), { 'a.txt': 'whole' });
    const killed = start(['download'], variables('italy_a'));
    await until('the download stalls', () => server.fired.includes('stall'));
    await killed.stop('SIGKILL');
    const { status, stderr } = await start(['download'], variables('italy_a')).finished;
    assert.equal(status, 0, stderr);
    assert.equal(readFileSync(join(cwd, 'inputs/italy_a/a.txt'), 'utf8'), 'whole');
    await assertServersStopped();
  });
});
