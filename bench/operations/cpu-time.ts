import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Stack } from '../../test/support/stack.js';

const TICKS_PER_SECOND = 100;

async function secondsUsedBy(pid: number | undefined): Promise<number> {
  const [user, system] = (await readFile(`/proc/${pid}/stat`, 'utf8')).replace(/.*\) /s, '').split(' ').slice(11, 13);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

/** The processor seconds that each part of the stack has used so far. Linux only. */
export async function cpuTime({ env, processes }: Stack): Promise<Record<string, number>> {
  const ofServer = async (name: string) =>
    secondsUsedBy(
      (JSON.parse(await readFile(join(env.QUAYSIDE_HOME ?? '', `${name}.json`), 'utf8')) as { pid: number }).pid,
    );
  const ours = await Promise.all(
    processes.flatMap(({ child }) => (child.exitCode === null ? secondsUsedBy(child.pid) : [])),
  );
  return {
    Quayside: ours.reduce((sum, one) => sum + one, 0),
    Temporal: await ofServer('temporal'),
    MinIO: await ofServer('minio'),
  };
}
