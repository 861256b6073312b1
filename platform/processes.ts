import { readFile } from 'node:fs/promises';

export async function isRunning(pid: number): Promise<boolean> {
  try {
    process.kill(pid, 0);
  } catch {
    return false;
  }
  // In a container with no init, a process that has ended stays listed for ever.
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
  return !/^State:\s+Z[^]*^Threads:\s+1$/m.test(status);
}
