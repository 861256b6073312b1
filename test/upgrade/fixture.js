import { fileURLToPath } from 'node:url';

export const FIXTURES = fileURLToPath(new URL('../fixtures/', import.meta.url));

/** What the stored buckets were sealed with. It protects nothing but these tests' made-up passwords. */
export const FIXTURE_ENV = { QUAYSIDE_SECRET_KEY: Buffer.alloc(32, 'fixture').toString('base64') };
