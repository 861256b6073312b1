import { createRequire } from 'node:module';

export const VERSION = (createRequire(import.meta.url)('quayside/package.json') as { version: string }).version;
