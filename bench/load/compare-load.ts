import { join } from 'node:path';
import type { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { storeWithRclone } from '../transform/peers.js';

export interface Load {
  what: string;
  /** The seconds of `quayside ingest`, from its start to the result files. */
  ours: number;
  csv: string;
  /** For a version that is not the first. The key is the first column. */
  earlierCsv?: string;
  /** A program that only sends, and its seconds. */
  sender: [name: string, seconds: number];
}

/** Beside a script that also keeps the file, its records and its changes, and beside the bare sender as the limit. */
export async function compareLoad(bench: Bench, stack: Stack, { what, ours, csv, earlierCsv, sender }: Load) {
  const [mlr, qsv] = await Promise.all([findPeer('mlr'), findPeer('qsv'), findPeer('rclone')]);
  const [json, diff] = [join(stack.folder, 'miller.json'), join(stack.folder, 'qsv.csv')];
  const keeping = await seconds(async () => {
    await execute('sh', ['-c', '"$0" -S --icsv --ojson --no-jvstack cat "$1" > "$2"', mlr, csv, json]);
    if (earlierCsv) await execute(qsv, ['diff', '--key', '0', earlierCsv, csv, '--output', diff]);
    await storeWithRclone(stack, { raw: csv, json, result: earlierCsv ? diff : json });
  });
  const [name, sending] = sender;
  bench.compare({ what, ours, peers: { [`Miller${earlierCsv ? ', qsv' : ''}, rclone, ${name}`]: keeping + sending } });
  bench.compare({ what: 'The same, beside the limit', ours, peers: { [name]: sending }, note: 'keeps no history' });
}
