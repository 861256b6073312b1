import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { startRclone } from '#dist/test/support/rclone.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';
import { installPackage } from '#dist/worker/local/programs.js';
import { putFiles } from '../jobs/pull/helpers.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const execute = promisify(execFile);

describe('the package, installed outside the checkout', function () {
  this.timeout(600_000);
  let partner;
  before(async () => {
    partner = await startRclone();
    putFiles(partner.folder, { 'italy/italy_a/a.txt': 'whole' });
  });
  after(() => partner.stop());

  /** Installs it into a new project with the `node` and `npm` of one folder, and uses it there. */
  async function installAndUse(specifier, nodeFolder) {
    const cwd = scratchFolder('project');
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(npm_|QUAYSIDE_|TEMPORAL_|MINIO_|SFTP_|INPUTS_)/.test(name),
    );
    const env = { ...Object.fromEntries(inherited), PATH: `${nodeFolder}:${process.env.PATH}` };
    writeFileSync(join(cwd, 'package.json'), '{}');
    await execute('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', specifier], { cwd, env });

    const quayside = join(cwd, 'node_modules/.bin/quayside');
    const { host, port, username, password } = partner.connection;
    const account = { SFTP_HOST: host, SFTP_PORT: port, SFTP_USERNAME: username, SFTP_PASSWORD: password };
    await execute(quayside, ['download'], {
      cwd,
      env: { ...env, ...account, SFTP_ROOT: '/', BUSINESS_UNIT: 'italy_a' },
    });
    assert.equal(readFileSync(join(cwd, 'inputs/italy_a/a.txt'), 'utf8'), 'whole');

    const up = spawn(quayside, ['up'], {
      cwd,
      env: { ...env, QUAYSIDE_LISTEN: '127.0.0.1:0' },
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exited = once(up, 'exit');
    try {
      let printed = '';
      up.stdout.on('data', (text) => (printed += text));
      await until('it is ready', () => printed.includes('ready'));
      assert.match(await (await fetch(/http:\S+/.exec(printed)[0])).text(), /<title>.*Quayside/);
      writeFileSync(join(cwd, 'quayside.yaml'), 'sources: { local: { feed: { key: id } } }');
      writeFileSync(join(cwd, 'a.csv'), 'id\n1\n');
      await execute(quayside, ['apply'], { cwd, env });
      assert.match((await execute(quayside, ['ingest', 'local', 'a.csv'], { cwd, env })).stdout, /1 created/);
      assert.match(
        (await execute('node', ['-e', 'import("quayside").then(console.log)'], { cwd, env })).stdout,
        /Quayside/,
      );
    } finally {
      up.kill();
    }
    assert.deepEqual(await exited, [0, null]);
  }

  it('works from npm pack, on Node 24', async () => {
    const folder = scratchFolder('pack');
    const { stdout } = await execute('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], { cwd: ROOT });
    await installAndUse(join(folder, stdout.trim().split('\n').at(-1)), join(await installPackage('nodejs=24'), 'bin'));
  });

  it('works from a git URL', async () => {
    await installAndUse(`git+${pathToFileURL(ROOT).href}`, dirname(process.execPath));
  });
});
