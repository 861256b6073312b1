import { statSync } from 'node:fs';
import { CommanderError } from 'commander';
import { createProgram } from './program.js';
import { reportFailure } from './report-failure.js';

const BAD_USAGE = 2;

/** Variables that are already set win. */
async function loadEnvFile(): Promise<void> {
  // A folder of that name is usually a Python environment.
  if (statSync('.env', { throwIfNoEntry: false })?.isDirectory() ?? true) return;
  const [{ parseEnvFile }, { readTextFile }] = await Promise.all([
    import('../formats/env-file.js'),
    import('../formats/text-file.js'),
  ]);
  // A proxy variable is one setting, in either letter case.
  const setProxies = Object.keys(process.env).filter((name) => /^(https?|no)_proxy$/i.test(name));
  for (const [name, value] of parseEnvFile(await readTextFile('.env')))
    if (!setProxies.some((set) => set.toLowerCase() === name.toLowerCase())) process.env[name] ??= value;
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : BAD_USAGE;
  // The reader closed the pipe early, as `head` does.
  if ((error as NodeJS.ErrnoException).code === 'EPIPE') return 0;
  return reportFailure(error);
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().hook('preAction', loadEnvFile).parseAsync();
} catch (error) {
  process.exitCode = report(error);
  // Whatever the failed command was waiting for must not keep the process alive.
  setTimeout(() => process.exit(), 2_000).unref();
}
