import { mkdtemp, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { execute, findPeer, type Bench } from '../bench.js';
import { checkObjects } from '../pull/checks.js';
import { rcloneStoreEnv } from '../rclone.js';
import type { Rig } from './rig.js';

/** Copies the partner's directory into an empty local folder. */
export type Download = (local: string) => Promise<unknown>;

export const words = (text: string) => text.split(' ');

/** What a script does after the download: the files to history, and then to `latest`. */
export async function timeStoring(bench: Bench, rig: Rig, folder: string): Promise<number> {
  const [rclone, env] = [await findPeer('rclone'), rcloneStoreEnv(rig.stack)];
  const flags = words(
    '--transfers 16 --no-check-dest --ignore-checksum --s3-no-head --s3-disable-checksum --s3-chunk-size 32M',
  );
  const elapsed = await bench.median((run) =>
    rig.time(async () => {
      for (const place of ['history', 'latest'])
        await execute(rclone, ['copy', folder, `store:quayside/peer${run}/${place}`, ...flags], { env });
    }),
  );
  await checkObjects(rig.manifest, rig.stack, 'peer0/', basename);
  return elapsed;
}

/** Storing is the same work whoever downloaded, so it is timed once and added to each. */
export async function timePeers(
  bench: Bench,
  rig: Rig,
  clients: Record<string, Download>,
): Promise<{ peers: Record<string, number>; note: string }> {
  const downloads: [string, number][] = [];
  let local = '';
  for (const [client, download] of Object.entries(clients)) {
    const elapsed = await bench.median(async () => {
      if (local) await rm(local, { recursive: true });
      local = await mkdtemp(join(rig.stack.folder, 'peer-'));
      return rig.time(() => download(local));
    });
    await rig.checkFolder(local);
    downloads.push([client, elapsed]);
  }
  const storing = await timeStoring(bench, rig, local);
  return {
    peers: Object.fromEntries(downloads.map(([client, elapsed]) => [client, elapsed + storing])),
    note: `${storing.toFixed(1)} s of each peer's is storing`,
  };
}
