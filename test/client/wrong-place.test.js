import assert from 'node:assert/strict';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { freePort } from '#dist/worker/local/ports.js';
import { putFiles } from '../jobs/pull/helpers.js';

const run = (cwd, line, env = {}) => new QuaysideProcess(line.split(' '), { cwd, env }).finished;

function folderWith(files = {}) {
  const folder = scratchFolder();
  putFiles(folder, files);
  return folder;
}

describe('a command in a folder with no installation', () => {
  const commands = ['status', 'status --check', 'run a', 'check a', 'cancel a', 'schedule list', 'schedule trigger a']
    .concat(['history a', 'get a', 'ingest a a.csv', 'replay a', 'preview a.csv --feed a', 'reseal'])
    .concat(['firehose list', 'firehose flush a', 'firehose send a a.csv']);
  for (const line of commands) {
    it(`says so, and creates nothing: ${line}`, async () => {
      const folder = folderWith({ 'a.csv': 'sku\nA1\n' });
      const { status, stdout, stderr } = await run(folder, line);
      assert.match(stderr, /^NotFound: There is no Quayside installation here \(looked in .*\.quayside\)/);
      assert.deepEqual({ status, stdout, files: readdirSync(folder) }, { status: 2, stdout: '', files: ['a.csv'] });
    });
  }

  it('names the installation in a folder above', async () => {
    const folder = folderWith({ '.quayside/minio/data': '', 'inputs/acme/a.csv': '' });
    assert.ok((await run(join(folder, 'inputs/acme'), 'status')).stderr.includes(`There is one in ${folder}:`));
  });

  it('creates nothing for help, a preview, a dry run or a file that is refused', async () => {
    const files = {
      'a.csv': 'sku,qty\nA1,5\n',
      'bad.yaml': 'sources: { a: { feed: { load: { firehose: unknown } } } }',
      'quayside.yaml': 'sources: { a: { feed: {} } }',
    };
    const folder = folderWith(files);
    const expected = {
      '--help': 0,
      'preview a.csv --feed a': 0,
      'apply --dry-run': 0,
      'apply bad.yaml': 2,
      'apply no.yaml': 2,
    };
    for (const [line, status] of Object.entries(expected)) assert.equal((await run(folder, line)).status, status, line);
    assert.deepEqual(readdirSync(folder), Object.keys(files));
  });

  it('makes up no token for the API of QUAYSIDE_URL', async () => {
    const folder = folderWith();
    const { status, stderr } = await run(folder, 'status', { QUAYSIDE_URL: `http://127.0.0.1:${await freePort()}` });
    assert.match(stderr, /set QUAYSIDE_TOKEN too/);
    assert.deepEqual({ status, files: readdirSync(folder) }, { status: 2, files: [] });
  });

  it('finds the installation that apply has made, and is the last to stop its servers', async () => {
    const folder = folderWith({ 'quayside.yaml': 'sources: { a: { feed: {} } }' });
    assert.equal((await run(folder, 'apply')).status, 0);
    putFiles(folder, { 'quayside.yaml': 'sources: { a: { feed: { key: sku } } }' });
    const { status, stderr } = await run(folder, 'check a');
    assert.match(stderr, /a: feed\.key/);
    assert.deepEqual({ status, users: readdirSync(join(folder, '.quayside/users')) }, { status: 0, users: [] });
  });
});

describe('a path that cannot be used', () => {
  const folder = folderWith({
    'a.csv': 'sku\nA1\n',
    'keyed.yaml': 'sources: { a: { sftp: { host: h, username: u, directory: d, private_key_file: out } } }',
  });
  let env;
  before(async () => {
    for (const name of ['out', 'out.ndjson', '.env', 'quayside.schema.json']) mkdirSync(join(folder, name));
    const port = await freePort();
    env = {
      QUAYSIDE_URL: `http://127.0.0.1:${port}`,
      QUAYSIDE_TOKEN: 'a token',
      SFTP_HOST: '127.0.0.1',
      SFTP_PORT: `${port}`,
    };
    Object.assign(env, { SFTP_USERNAME: 'user', SFTP_PASSWORD: 'a password', BUSINESS_UNIT: 'italy_a' });
  });

  const messages = {
    'firehose send a out': /^BadConfiguration: Cannot read out: it is a folder, and a file is needed\.\n$/,
    'firehose send a out.ndjson': /Cannot read out\.ndjson: it is a folder/,
    'firehose send a a.csv/b': /Cannot read a\.csv\/b: a part of its path is a file, not a folder\.\n$/,
    'apply out': /Cannot read out: it is a folder/,
    'apply keyed.yaml': /private_key_file: Cannot read .*out: it is a folder/,
    'preview a.csv/b': /Cannot read a\.csv\/b: a part of its path is a file/,
    'download --debug-log no/log': /Cannot write the debug log: no\/log: there is no such file or folder\n$/,
    init: /quayside\.schema\.json: it is a folder/,
  };
  for (const [line, message] of Object.entries(messages)) {
    it(`is told in a sentence: ${line}`, async () => {
      const { status, stderr } = await run(folder, line, env);
      assert.match(stderr, message);
      assert.equal(status, 2);
    });
  }

  it('names QUAYSIDE_HOME', async () => {
    const { status, stderr } = await run(folder, 'download', { ...env, QUAYSIDE_HOME: 'a.csv' });
    assert.match(stderr, /Cannot use .*a\.csv as QUAYSIDE_HOME: a file of that name is in the way/);
    assert.equal(status, 2);
  });
});
