import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = mkdtempSync(join(tmpdir(), 'quayside-'));
process.on('exit', () => rmSync(root, { recursive: true, force: true, maxRetries: 3 }));

/** A new empty folder, removed when this process ends. */
export const scratchFolder = (label = 'scratch'): string => mkdtempSync(join(root, `${label}-`));
