import { deepEqual, ok } from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { groupBy } from '../../domain/grouping.js';
import { pathsIn } from '../../test/support/firehose-api.js';
import type { Bench } from '../bench.js';
import { sftpTo, timeUploads } from './peers.js';
import { flush, withRig } from './rig.js';

const CONNECTIONS = 8;

/** From the first request to the last delivered file. rclone is left out: it starts only a dozen files a second. */
export const smallFiles = (bench: Bench) =>
  withRig(40, async (rig) => {
    const { api, partner, stack } = rig;
    const files = Array.from({ length: bench.scaled(500) }, (_, number) => ({
      name: `${number}.pdf`,
      body: bench.bytes(bench.integer(4_096, 28_672)),
    }));
    async function timeInto(folder: string, deliver: () => Promise<unknown>): Promise<number> {
      const taken = await rig.time(deliver);
      deepEqual(
        pathsIn(join(partner.folder, folder)),
        files.map(({ name }) => name),
      );
      for (const { name, body } of files) deepEqual(readFileSync(join(partner.folder, folder, name)), body);
      return taken;
    }

    const ours = await bench.median(async (run) => {
      const id = await api.create(partner);
      const headers = (name: string) => ({ 'content-type': 'application/pdf', 'file-path': `ours-${run}/${name}` });
      return timeInto(`ours-${run}`, async () => {
        await pLimit(CONNECTIONS).map(files, ({ name, body }) => api.send(id, body, headers(name)));
        await flush(api, id);
      });
    });

    const local = join(stack.folder, 'files');
    mkdirSync(local);
    for (const { name, body } of files) writeFileSync(join(local, name), body);
    const hands = groupBy(files.entries(), ([place]) => String(place % CONNECTIONS)).map((hand) =>
      hand.map(([, { name }]) => join(local, name)),
    );
    const sftp = await bench.median((run) =>
      timeInto(`sftp-${run}`, () => Promise.all(hands.map((paths) => sftpTo(rig, paths, `sftp-${run}`)))),
    );
    const what = `${files.length.toLocaleString('en')} small files sent as they are, ${rig.link}`;
    bench.compare({ what, ours, peers: { [`${CONNECTIONS} of sftp`]: sftp }, target: 2, note: await rig.memory() });
  });

/** From the start of `firehose send` to the delivered file. The peers keep no copy to send again. */
export const largeFile = (bench: Bench) =>
  withRig(40, async (rig) => {
    const { api, partner, stack } = rig;
    const [file, body] = [join(stack.folder, 'large.bin'), bench.bytes(Math.min(1e8, bench.scaled(95e6)))];
    writeFileSync(file, body);
    const ours = await bench.median(async (run) => {
      const [id, path] = [await api.create(partner), `ours-${run}/large.bin`];
      const taken = await rig.time(async () => {
        await stack.output(['firehose', 'send', id, file, '--file-path', path]);
        await flush(api, id);
      });
      ok(readFileSync(join(partner.folder, path)).equals(body));
      return taken;
    });
    const peers = Object.fromEntries(await timeUploads(bench, rig, file));
    const what = `One file of ${Math.round(body.length / 1e6)} MB sent as it is, ${rig.link}`;
    bench.compare({ what, ours, peers, note: await rig.memory() });
  });
