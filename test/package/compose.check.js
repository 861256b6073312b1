import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { CLI } from '#dist/test/support/quayside-process.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';
import { freePort, isListening } from '#dist/worker/local/ports.js';
import { findProgram, findServer } from '#dist/worker/local/programs.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const execute = promisify(execFile);

describe('docker-compose.yml, without a Docker engine', function () {
  this.timeout(600_000);
  const cwd = scratchFolder('compose');
  const base = { PATH: process.env.PATH, HOME: cwd };
  const children = [];
  let services;

  async function readConfig() {
    const compose = await findProgram('docker-compose', 'docker-compose=5.5.1');
    const args = [
      '--file',
      join(ROOT, 'docker-compose.yml'),
      '--env-file',
      join(cwd, '.env'),
      'config',
      '--format',
      'json',
    ];
    return JSON.parse((await execute(compose, args, { env: base })).stdout);
  }

  after(() => Promise.all(children.map((child) => child.kill('SIGKILL') && once(child, 'exit'))));

  it("has no default passwords, and is valid with the manual's", async () => {
    writeFileSync(join(cwd, '.env'), '');
    await assert.rejects(readConfig(), /set it in \.env/);
    const makeSecrets = readFileSync(join(ROOT, 'docs/operations.md'), 'utf8')
      .match(/^.* >> \.env$/gm)
      .join('\n');
    await execute('bash', ['-ec', makeSecrets], { cwd });
    ({ services } = await readConfig());
    for (const [name, { healthcheck, ports = [] }] of Object.entries(services)) {
      assert.ok(healthcheck && ports.every((port) => port.host_ip === '127.0.0.1'), name);
    }
  });

  it('has commands and settings that work together', async () => {
    const ports = { 7233: await freePort(), 9000: await freePort(), 9001: await freePort(), 2022: await freePort() };
    /** The container's names, ports and folders, as they are here. */
    const localise = (text, listen) =>
      text
        .replace(/\b(temporal|minio|api|0\.0\.0\.0)(?=:\d)|^0\.0\.0\.0$|^(?=:\d)|(?<=host: )partner/g, '127.0.0.1')
        .replace(/\b(7233|9000|9001|2022|8470)\b/g, (port) => ports[port] ?? listen)
        .replace(/^\/(data|keys|home\/temporal)/, (_, name) => (name === 'data' ? '.' : cwd));
    const start = (name, program, extra, listen, folder = scratchFolder(name)) => {
      const variables = Object.entries({ QUAYSIDE_LISTEN: '0.0.0.0:8470', ...services[name].environment });
      const env = {
        ...base,
        ...Object.fromEntries(
          variables.map(([key, value]) => [
            key,
            /URL|ADDRESS|ENDPOINT|LISTEN/.test(key) ? localise(value, listen) : value,
          ]),
        ),
      };
      const [command, ...args] = [...program, ...services[name].command.map((word) => localise(word)), ...extra];
      children.push(spawn(command, args, { cwd: folder, env, stdio: 'ignore' }));
      return env;
    };

    const partnerFolder = scratchFolder('partner');
    cpSync(join(ROOT, 'examples/compose'), partnerFolder, { recursive: true });
    start('temporal', [await findServer('temporal')], ['--port', ports[7233], '--headless']);
    start('minio', [await findServer('minio')], ['--address', `127.0.0.1:${ports[9000]}`]);
    start('partner', [await findServer('rclone')], [], 0, partnerFolder);
    const succeeds = (command, args) =>
      execute(command, args, { env: base }).then(
        () => true,
        () => false,
      );
    const temporalCheck = [...services.temporal.healthcheck.test.slice(2), '--address', `127.0.0.1:${ports[7233]}`];
    await until('Temporal is healthy', async () => succeeds(await findServer('temporal'), temporalCheck));
    await until(
      'MinIO is healthy',
      async () =>
        (await isListening(ports[9000])) && (await fetch(`http://127.0.0.1:${ports[9000]}/minio/health/cluster`)).ok,
    );

    let env;
    for (const name of ['api', 'worker']) {
      const listen = await freePort();
      env = start(name, [process.execPath, CLI], [], listen);
      await until(`${name} is healthy`, () =>
        succeeds(
          process.execPath,
          services[name].healthcheck.test.slice(2).map((word) => localise(word, listen)),
        ),
      );
    }
    const folder = scratchFolder('app');
    writeFileSync(join(folder, 'quayside.yaml'), localise(readFileSync(join(partnerFolder, 'quayside.yaml'), 'utf8')));
    await execute(process.execPath, [CLI, 'apply'], { cwd: folder, env });
    await execute(process.execPath, [CLI, 'run', 'demo'], { cwd: folder, env });
    assert.equal(
      JSON.parse((await execute(process.execPath, [CLI, 'get', 'demo/products'], { cwd: folder, env })).stdout).length,
      2,
    );
  });
});
