import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { startGnuPg } from '#dist/test/support/gnupg.js';
import { workbookOf, zipOf } from '#dist/test/support/office-files.js';
import { openSshProgram, startOpenSsh } from '#dist/test/support/openssh.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { CLI, QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

// The page is the test's script. A block's language, and the words of the paragraph before it, say what to do with it:
// see `follow`. A block that fits no rule fails the test, so the page can show nothing that is not checked.

const page = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8');
const [introduction, ...recipes] = page.split(/^## /m);

const VERSION_TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const WINDOW_TIME = /\d{4}-\d\d-\d\d_\d\d:00/g;

/** The code blocks and tables of a text, in order, each with the paragraph before it. An empty file has no block. */
function stepsIn(text) {
  const steps = [];
  let caption = '';
  for (const [part, language, code] of text.matchAll(/^```(\w*)\n([^]*?)^```$|^(?:.+\n)+/gm)) {
    const isTable = part.startsWith('|');
    if (code !== undefined || isTable) {
      const body = code ?? part;
      const parts = { [namesIn(caption).at(-1)]: body };
      // A further sheet or entry belongs to the upload before it.
      if (caption.startsWith('It also holds')) Object.assign(steps.at(-1).parts, parts);
      else steps.push({ caption, language: isTable ? 'table' : language, body, parts });
      caption = '';
    } else {
      caption = part.replaceAll('\n', ' ');
      if (caption.includes('uploads the empty file')) steps.push({ caption, body: '' });
    }
  }
  return steps;
}

const namesIn = (caption) => [...caption.matchAll(/`(.+?)`/g)].map(([, name]) => name);

const linesOf = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => line.trimEnd());

const cellsOf = (table) =>
  linesOf(table)
    .filter((line) => !line.includes('---'))
    .map((line) => line.slice(2, -2).split(' | '))
    .map((cells) => cells.map((cell) => (/^[1-9]\d*$/.test(cell) ? Number(cell) : cell)));

describe('the recipes', () => {
  const [cwd, bin] = [scratchFolder('recipes'), scratchFolder('bin')];
  /** For each version's time that the page has shown, the real one. */
  const realTimes = new Map();
  /** Stands for the folder that OpenSSH confines a pushing partner to. */
  const chroot = scratchFolder('chroot');
  /** The path under which the current recipe calls the API, such as `/offers`. */
  let collection;
  let sshd, partner, postgres, api, gpg, up, keys;

  before(async () => {
    await Promise.all([
      startRclone({ username: 'quayside', password: 'the password' }).then((started) => (partner = started)),
      Postgres.start().then((started) => (postgres = started)),
      RecordApi.start('id').then((started) => (api = started)),
      startGnuPg().then((started) => (gpg = started)),
      (up = new QuaysideProcess(['up'], { cwd, env: { QUAYSIDE_LISTEN: '127.0.0.1:0' } })).ready(),
    ]);
    keys = { ours: await gpg.generateKey({ passphrase: 'the passphrase' }), acme: await gpg.generateKey() };
    writeFileSync(join(cwd, 'ours.asc'), keys.ours.privateKey);
    writeFileSync(join(cwd, 'acme.asc'), keys.acme.publicKey);
    writeFileSync(join(bin, 'variables'), '');
    writeFileSync(join(bin, 'quayside'), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
    await follow(stepsIn(introduction).filter(({ language }) => language === 'sh'));
  });
  after(() => Promise.all([up, sshd, partner, postgres, api, gpg].map(async (server) => server?.stop())));

  for (const recipe of recipes) {
    it(linesOf(recipe)[0], async () => {
      const results = await follow(stepsIn(recipe));
      assert.ok(results > 0, 'a recipe shows its result');
    });
  }

  /** Resolves to the number of results that it compared. */
  async function follow(steps) {
    let printed;
    let results = 0;
    for (const [index, step] of steps.entries()) {
      const { caption, language, body } = step;
      const pathAfter = (words) => new RegExp(`${words} \`(/[^\`]+)\``).exec(caption)?.[1];
      const uploaded = pathAfter('uploads(?: the empty file)?');
      const pushed = pathAfter('pushes(?: and renames)?');
      const saved = /Save this sample as `(.+?)`/.exec(caption)?.[1];
      if (language === 'yaml') writeFileSync(join(cwd, 'quayside.yaml'), withLocalServers(body));
      else if (language === 'sh') printed = await run(body, exitStatusIn(steps[index + 1]?.caption));
      else if (language === 'ssh') sshd = await startSshd(body);
      else if (saved) writeFileSync(join(cwd, saved), body);
      else if (pushed) await push(pushed, body, caption);
      else if (uploaded) upload(uploaded, await contentOf(uploaded, step));
      else {
        const [listed, delivered] = [pathAfter('On the server,'), pathAfter('partner receives')];
        if (listed) assert.deepEqual(pathsIn(join(partner.folder, listed)), linesOf(body));
        else if (delivered) assertDelivered(delivered, body);
        else if (caption.includes('API receives')) assertRequests(body);
        else assertPrinted(printed, exitStatusIn(caption) ? linesOf(body).join(' ') : body);
        printed = undefined;
        results++;
      }
    }
    return results;
  }

  /** A host is replaced only together with its port, so that nothing goes to a default port of this machine either. */
  function withLocalServers(text) {
    const local = text
      .replace(/sftp\.example\.com(:|\s+port: )22\b/g, `127.0.0.1$1${partner.port}`)
      .replaceAll('postgres://quayside:secret@db.example.com/shop', postgres.url)
      .replace(/localhost(\s+port: )22(\s+username: )acme([^]*directory: )/, (_, port, username, directory) =>
        ['127.0.0.1', port, sshd.port, username, sshd.connection.username, directory, chroot].join(''),
      )
      .replace('./reader_key', () => sshd.keyFile)
      .replaceAll('/srv/sftp/acme', chroot)
      .replace(/https:\/\/cms\.example\.com(\/\w+)/g, (_, path) => {
        collection = path;
        return api.url;
      })
      .replaceAll('http://127.0.0.1:8470', up.url);
    assert.doesNotMatch(local, /\bexample\.\w+/, 'no recipe may reach beyond this machine');
    for (const [, host] of local.matchAll(/(?::\/\/(?:\S+@)?|host: |"target": ")([\w.-]+)/g))
      assert.equal(host, '127.0.0.1');
    return local;
  }

  const exitStatusIn = (caption = '') => Number(/fails with exit status (\d)/.exec(caption)?.[1] ?? 0);

  /** Variables carry over to the next script. Resolves to the standard output, or after a failure to the standard error. */
  async function run(commands, expectedStatus) {
    const script = [
      'set -aeo pipefail; curl() { command curl --fail-with-body "$@"; }',
      `. ${bin}/variables`,
      withLocalServers(commands).replace(VERSION_TIME, (shown) => realTimes.get(shown) ?? shown),
      `export -p > ${bin}/variables`,
    ].join('\n');
    const env = {
      PATH: `${bin}:${dirname(postgres.program('psql'))}:${process.env.PATH}`,
      HOME: process.env.HOME,
      XDG_CACHE_HOME: process.env.XDG_CACHE_HOME,
      PSQLRC: '/dev/null',
    };
    const finished = await promisify(execFile)('bash', ['-c', script], { cwd, env }).catch((error) => error);
    const { code: status = 0, stdout, stderr } = finished;
    assert.equal(status, expectedStatus, `${commands}${stdout}${stderr}`);
    return status === 0 ? stdout : stderr;
  }

  async function contentOf(path, { caption, body, parts }) {
    if (path.endsWith('.xlsx'))
      return workbookOf(Object.fromEntries(Object.entries(parts).map(([name, table]) => [name, cellsOf(table)])));
    if (path.endsWith('.zip')) return zipOf(parts);
    if (!path.endsWith('.zip.pgp')) return body;
    const zip = join(scratchFolder(), 'archive.zip');
    writeFileSync(zip, zipOf({ [namesIn(caption)[1]]: 'not,the\nright,file\n', ...parts }));
    await gpg.run('--recipient', keys.ours.fingerprint, '--local-user', keys.acme.fingerprint, '-se', zip);
    return readFileSync(`${zip}.gpg`);
  }

  /** The file looks ten minutes old, so that a run takes it at once, even for a feed with `append`. */
  function upload(path, content) {
    const [file, time] = [join(partner.folder, path), new Date(Date.now() - 600_000)];
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    utimesSync(file, time, time);
  }

  /** OpenSSH reads the whole block. Only root can confine a user, so the lines for our user leave that out. */
  function startSshd(block) {
    mkdirSync(join(chroot, 'in'));
    const rules = linesOf(block).filter((line) => !/Match|ChrootDirectory|AuthorizedKeysFile/.test(line));
    return startOpenSsh({ config: [...rules.map((line) => line.replace('-d ', `-d ${chroot}`)), block, 'Match all'] });
  }

  async function push(path, content, caption) {
    const [isRenamed, mode = '0644'] = [caption.includes('and renames'), /the mode `(\d+)`/.exec(caption)?.[1]];
    const [local, name] = [join(scratchFolder(), 'file'), basename(path)];
    const commands = isRenamed ? `put ${local} ${name}.part\nrename ${name}.part ${name}\n` : `put ${local} ${name}\n`;
    writeFileSync(local, content, { mode });
    writeFileSync(`${local}.batch`, commands);
    writeFileSync(`${local}.hosts`, `[127.0.0.1]:${sshd.port} ${sshd.hostKeys[0]}\n`);
    const options = ['-F', '/dev/null', '-S', await openSshProgram('ssh'), `-oUserKnownHostsFile=${local}.hosts`];
    options.push('-i', sshd.keyFile, '-P', String(sshd.port), '-b', `${local}.batch`);
    await promisify(execFile)(await openSshProgram('sftp'), [...options, `${sshd.connection.username}@127.0.0.1`]);
  }

  /** The page shows what the last command of a block prints. */
  function assertPrinted(printed, shown) {
    assert.ok(printed, `no command prints this:\n${shown}`);
    const expected = linesOf(shown);
    const actual = linesOf(printed).slice(-expected.length);
    const inGeneral = (lines) =>
      lines.map((line) => line.replace(VERSION_TIME, '<time>').replace(/(?:\bBY|user:\S+) +/, '<user> '));
    assert.deepEqual(inGeneral(actual), inGeneral(expected));
    const times = actual.join().match(VERSION_TIME);
    shown.match(VERSION_TIME)?.forEach((time, index) => realTimes.set(time, times[index]));
  }

  function assertDelivered(path, shown) {
    const folder = join(partner.folder, dirname(path));
    const names = pathsIn(folder);
    const withoutTimes = (name) => name.replace(WINDOW_TIME, '<hour>');
    assert.deepEqual(
      names.map((name) => withoutTimes(join(dirname(path), name))),
      [withoutTimes(path)],
    );
    assert.equal(readFileSync(join(folder, names[0]), 'utf8'), shown);
  }

  /** Those since the last call. */
  function assertRequests(shown) {
    const requests = api.requests.splice(0);
    const lines = requests.map(({ method, path, body }) =>
      [method, path.replace('/records', collection), JSON.stringify(body)].join(' ').trim(),
    );
    assert.deepEqual(lines.toSorted(), linesOf(shown).toSorted());
    for (const { headers } of requests) assert.equal(headers.authorization, 'Bearer the token');
  }
});
