import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = mkdtempSync(join(tmpdir(), 'quayside-'));
process.on('exit', () => rmSync(root, { recursive: true, force: true, maxRetries: 3 }));

// Left to themselves, these signals end the process without its exit handlers.
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => process.listenerCount(signal) === 1 && process.exit(1));

/** A new empty folder, removed when this process ends. */
export const scratchFolder = (label = 'scratch'): string => mkdtempSync(join(root, `${label}-`));
