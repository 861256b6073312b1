import assert from 'node:assert/strict';
import { createWriteStream } from 'node:fs';
import { mkdir, mkdtemp, rm, stat, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Quayside } from '../../client/index.js';
import { FirehoseApi } from '../../test/support/firehose-api.js';
import { CLI, QuaysideProcess } from '../../test/support/quayside-process.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { execute, findPeer, seconds, type Bench, type Cases } from '../bench.js';
import { DIRECTORIES, MIB } from '../pull/directories.js';
import { timePeers } from '../pull/peers.js';
import { Rig } from '../pull/rig.js';
import { rcloneStoreEnv } from '../rclone.js';

const libraryOn = ({ worker, stack }: Rig) => new Quayside({ url: worker.url, token: stack.env.QUAYSIDE_TOKEN });

async function help(bench: Bench): Promise<void> {
  const time = (program: string, ...args: string[]) => bench.median(() => seconds(() => execute(program, args)));
  const rclone = await time(await findPeer('rclone'), '--help');
  const note = `Node alone starts in ${(await time(process.execPath, '-e', '')).toFixed(3)} s`;
  bench.compare({ what: '`--help`', ours: await time(process.execPath, CLI, '--help'), peers: { rclone }, note });
}

/** The same pull by the two other ways to start one, beside the same peers. */
const pull = (directory: keyof typeof DIRECTORIES) => (bench: Bench) =>
  Rig.use(bench, DIRECTORIES[directory](bench), { roundTripMs: 40 }, async (rig) => {
    const run = async (source: string) =>
      assert.equal((await libraryOn(rig).run(source, { waitMs: 600_000 })).state, 'succeeded');
    const byLibrary = await bench.median(async () => rig.timeFirstRun(await rig.newSource(), run));
    const byDownload = await bench.median(() => timeDownload(rig));
    const { peers } = await timePeers(bench, rig);
    bench.compare({ what: `Pull ${directory} by the library and HTTP API, 40 ms`, ours: byLibrary, peers });
    bench.compare({
      what: `Pull ${directory} by \`download\` with nothing running, 40 ms`,
      ours: byDownload,
      peers,
      note: "It starts and stops its servers; the peers' MinIO is running",
    });
  });

async function timeDownload(rig: Rig): Promise<number> {
  const { port, username, keyFile, directory } = rig.remote;
  const cwd = await mkdtemp(join(rig.stack.folder, 'download-'));
  await mkdir(join(cwd, 'unit'));
  await symlink(directory, join(cwd, 'unit/unit'));
  const env = {
    SFTP_HOST: '127.0.0.1',
    SFTP_PORT: String(port),
    SFTP_USERNAME: username,
    SFTP_PRIVATE_KEY_FILE: keyFile,
    SFTP_ROOT: cwd,
    BUSINESS_UNIT: 'unit',
  };
  const elapsed = await rig.time(async () =>
    assert.equal((await new QuaysideProcess(['download'], { cwd, env }).finished).status, 0),
  );
  await rig.checkFolder(join(cwd, 'inputs/unit'));
  await rm(cwd, { recursive: true });
  return elapsed;
}

const get = (bench: Bench) =>
  Rig.use(bench, [bench.scaled(300 * MIB)], { roundTripMs: 0 }, async (rig) => {
    const feed = `${await rig.newSource()}/file-0.bin`;
    await rig.stack.output(['run', feed.replace(/\/.*/, '')]);
    const timeInto = (write: (path: string) => Promise<unknown>) =>
      bench.median(async () => {
        const folder = scratchFolder('get');
        const elapsed = await rig.time(() => write(join(folder, 'file-0.bin')));
        await rig.checkFolder(folder);
        await rm(folder, { recursive: true });
        return elapsed;
      });
    const env = { ...rig.stack.env, ...rcloneStoreEnv(rig.stack) };
    const redirect =
      (...command: string[]) =>
      (path: string) =>
        execute('sh', ['-c', '"$@" > "$0"', path, ...command], { env });
    const peers = {
      rclone: await timeInto(redirect(await findPeer('rclone'), 'cat', `store:quayside/raw/${feed}/latest.bin`)),
    };
    bench.compare({
      what: 'Read 300 MiB of history by `get`',
      ours: await timeInto(redirect(process.execPath, CLI, 'get', feed, '--stage', 'raw')),
      peers,
    });
    const download = async (path: string) =>
      pipeline(await libraryOn(rig).download(feed, { stage: 'raw' }), createWriteStream(path, { highWaterMark: MIB }));
    bench.compare({
      what: 'Read 300 MiB of history by the library and HTTP API',
      ours: await timeInto(download),
      peers,
    });
  });

/** No peer takes messages, so the limit is to store the same bytes unread. */
const send = (bench: Bench) =>
  Rig.use(bench, [], { roundTripMs: 0 }, async (rig) => {
    const api = new FirehoseApi(rig.worker.url, rig.stack.env.QUAYSIDE_TOKEN);
    const messages = Array.from({ length: bench.scaled(500_000) }, (_, order) => ({
      order,
      note: bench.bytes(90).toString('base64'),
    }));
    const file = join(rig.stack.folder, 'messages.ndjson');
    await writeFile(file, messages.map((message) => JSON.stringify(message)).join('\n'));
    const timeSending = (sendAll: (id: string) => Promise<unknown>) =>
      bench.median(async () => {
        const id = await api.create(rig.server);
        const elapsed = await rig.time(() => sendAll(id));
        assert.equal((await api.status(id)).window.messages, messages.length);
        return elapsed;
      });
    const copy = async (run: number) =>
      execute(await findPeer('rclone'), ['copyto', file, `store:quayside/peer${run}`], {
        env: rcloneStoreEnv(rig.stack),
      });
    const peers = { 'rclone, storing them unread': await bench.median((run) => rig.time(() => copy(run))) };
    const what = `Send ${messages.length} messages (${Math.round((await stat(file)).size / 1e6)} MB)`;
    bench.compare({
      what: `${what} by \`firehose send\``,
      ours: await timeSending((id) => rig.stack.output(['firehose', 'send', id, file])),
      peers,
    });
    const inBatches = async (id: string) => {
      for (let start = 0; start < messages.length; start += 10_000)
        await libraryOn(rig).send(id, messages.slice(start, start + 10_000));
    };
    bench.compare({ what: `${what} by the library`, ours: await timeSending(inBatches), peers });
  });

export const cases: Cases = { help, 'pull-one': pull('one'), 'pull-mixed': pull('mixed'), get, send };
