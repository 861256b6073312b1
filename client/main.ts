#!/usr/bin/env node
import { existsSync } from 'node:fs';
import module from 'node:module';
import { CommanderError } from 'commander';
import { exitStatusOf, failureOf } from '../domain/failures.js';
import { printable } from '../domain/printable.js';
import { redact } from '../domain/redaction.js';
import { createProgram } from './program.js';

const BAD_USAGE = 2;

/** Variables that are already set win. */
async function loadEnvFile(): Promise<void> {
  if (!existsSync('.env')) return;
  const [{ parseEnvFile }, { readTextFile }] = await Promise.all([
    import('../formats/env-file.js'),
    import('../formats/read-text-file.js'),
  ]);
  for (const [name, value] of parseEnvFile(await readTextFile('.env'))) process.env[name] ??= value;
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : BAD_USAGE;
  // The reader of a pipe has seen enough, as `head` does.
  if ((error as NodeJS.ErrnoException).code === 'EPIPE') return 0;
  const failure = failureOf(error);
  const message = redact(failure.message);
  process.stderr.write(`${failure.type}: ${message.split('\n').map(printable).join('\n')}\n`);
  return exitStatusOf(failure);
}

// From Node 22 on, this spares each command the compiling of its libraries.
(module as { enableCompileCache?: () => unknown }).enableCompileCache?.();

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().hook('preAction', loadEnvFile).parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
