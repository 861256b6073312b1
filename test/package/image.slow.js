import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startRclone } from '#dist/test/support/rclone.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { installPackage } from '#dist/worker/local/programs.js';
import { putFiles } from '../jobs/pull/helpers.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const execute = promisify(execFile);
const output = async (...command) =>
  (await execute(command[0], command.slice(1), { maxBuffer: 1 << 26 })).stdout.trim();

/** What the Dockerfile and npm's scripts call, and the libraries that native modules expect of Debian. */
const PROGRAMS = ['/bin/sh', '/usr/bin/env', '/bin/chmod', '/bin/ln', '/usr/bin/install'];
const LIBRARIES = /^\s*lib(dl|m|pthread|rt|util|resolv|gcc_s|stdc\+\+)\.so\.\d .* => (\S+)$/gm;
const FILES = ['/etc/ssl/certs/ca-certificates.crt'];

describe('the Dockerfile, built with buildah on a stand-in for its base images', function () {
  this.timeout(1_800_000);
  const storage = scratchFolder('images');
  const buildah = (...args) =>
    output(
      'buildah',
      '--storage-driver',
      'vfs',
      '--root',
      join(storage, 'root'),
      '--runroot',
      join(storage, 'run'),
      ...args,
    );
  let stack, partner;

  /** Node 24 from conda-forge under /usr/local, this machine's C library and shell, and the user `node`. */
  async function makeStandIn(names) {
    const container = await buildah('from', 'scratch');
    const root = await buildah('mount', container);
    const linked = (await output('ldd', ...PROGRAMS)).match(/\/\S+(?= \(0x)/g);
    const expected = [...(await output('ldconfig', '-p')).matchAll(LIBRARIES)].map((match) => match[2]);
    for (const path of new Set([...PROGRAMS, ...linked, ...expected, ...FILES])) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      cpSync(path, join(root, path), { dereference: true });
    }
    await execute('cp', ['-a', await installPackage('nodejs=24'), join(root, 'usr/local')]);
    await execute('install', ['-d', '-m', '1777', join(root, 'tmp'), join(root, 'root'), join(root, 'home/node')]);
    writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n');
    writeFileSync(join(root, 'etc/group'), 'root:x:0:\nnode:x:1000:\n');
    const env = {
      PATH: '/usr/local/bin:/usr/bin:/bin',
      // npm inside reaches the registry as npm outside does.
      npm_config_registry: await output('npm', 'config', 'get', 'registry'),
      npm_config_cafile: FILES[0],
      npm_config_nodedir: '/usr/local',
    };
    await buildah('config', ...Object.entries(env).flatMap((entry) => ['--env', entry.join('=')]), container);
    await buildah('tag', await buildah('commit', '--quiet', '--rm', container), ...names);
  }

  after(() => Promise.all([stack?.stop(), partner?.stop()]));

  it('builds', async () => {
    const bases = [...readFileSync(join(ROOT, 'Dockerfile'), 'utf8').matchAll(/^FROM (\S+)/gm)].map(
      (match) => match[1],
    );
    await makeStandIn(bases);
    await buildah('build', '--isolation', 'chroot', '--pull-never', '--tag', 'quayside', ROOT);
  });

  it('runs a pull with its entry point, as its user', async () => {
    [stack, partner] = await Promise.all([Stack.start(), startRclone()]);
    putFiles(partner.folder, { 'italy/italy_a/a.txt': 'whole' });
    const { config } = JSON.parse(await buildah('inspect', '--type', 'image', 'quayside')).OCIv1;
    assert.equal(config.User, 'node');
    const container = await buildah('from', '--pull-never', 'quayside');
    const { host, port, username, password } = partner.connection;
    const env = {
      ...Object.fromEntries(Object.entries(stack.env).filter(([name]) => /^(MINIO|TEMPORAL)_|KEY|TOKEN/.test(name))),
      SFTP_HOST: host,
      SFTP_PORT: port,
      SFTP_USERNAME: username,
      SFTP_PASSWORD: password,
      SFTP_ROOT: '/',
      BUSINESS_UNIT: 'italy_a',
    };
    const flags = ['--isolation', 'chroot', ...Object.entries(env).flatMap((entry) => ['--env', entry.join('=')])];
    const run = (...args) => buildah('run', ...flags, container, '--', ...config.Entrypoint, ...args);

    assert.match(await run(...config.Cmd), /Usage: quayside/);
    await run('download');
    const root = await buildah('mount', container);
    assert.equal(readFileSync(join(root, 'app/inputs/italy_a/a.txt'), 'utf8'), 'whole');
    assert.equal(String(await stack.services.store.get('raw/italy_a/a.txt/latest.txt')), 'whole');
    assert.ok(!existsSync(join(root, 'opt/quayside/node_modules/typescript')), 'the build tools are left out');
  });
});
