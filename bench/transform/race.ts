import assert from 'node:assert/strict';
import { readFile, rm } from 'node:fs/promises';
import { CLI } from '../../test/support/quayside-process.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';

export const MILLER_CSV = 'mlr -S --icsv --ojson --no-jvstack';

export interface Race {
  what: string;
  path: string;
  /** What every contender must give. */
  count: number;
  last: object;
  options?: string[];
  target?: number;
  /** Shell commands that turn the file, `$0`, into a JSON array. `mlr` and `qsv` are the pinned ones. */
  peers: Record<string, string>;
}

/** Times `quayside preview` beside its peers. */
export async function race(
  bench: Bench,
  { what, path, count, last, options = [], peers, target }: Race,
): Promise<void> {
  const env = { MLR: await findPeer('mlr'), QSV: await findPeer('qsv') };
  const time = (script: string, ...args: string[]) =>
    bench.median(async () => {
      const whole = `mlr() { "$MLR" "$@"; }; qsv() { "$QSV" "$@"; }; ${script} > "$0.out"`;
      const elapsed = await seconds(() => execute('sh', ['-c', whole, path, ...args], { env }));
      const records = JSON.parse(await readFile(`${path}.out`, 'utf8')) as object[];
      assert.deepEqual([records.length, records.at(-1)], [count, last]);
      await rm(`${path}.out`);
      return elapsed;
    });
  const ours = await time('"$@"', process.execPath, CLI, 'preview', path, ...options);
  const times: Record<string, number> = {};
  for (const [name, script] of Object.entries(peers)) times[name] = await time(script);
  bench.compare({ what: `${count.toLocaleString('en')} ${what} to JSON`, ours, peers: times, target });
}
