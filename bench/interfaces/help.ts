import { CLI } from '../../test/support/quayside-process.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';

export async function help(bench: Bench): Promise<void> {
  const time = (program: string, ...args: string[]) => bench.median(() => seconds(() => execute(program, args)));
  const rclone = await time(await findPeer('rclone'), '--help');
  const note = `Node alone starts in ${(await time(process.execPath, '-e', '')).toFixed(3)} s`;
  bench.compare({ what: '`--help`', ours: await time(process.execPath, CLI, '--help'), peers: { rclone }, note });
}
