import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { readLocalFile } from '../../jobs/history/local-file.js';
import type { Stack } from '../../test/support/stack.js';
import type { Manifest } from './directories.js';

export async function checkFolder(manifest: Manifest, folder: string): Promise<void> {
  assert.equal((await readdir(folder)).length, manifest.size);
  await pLimit(4).map(manifest, async ([name, hash]) =>
    assert.equal((await readLocalFile(join(folder, name))).sha256, hash, name),
  );
}

/** Each file must be there twice. */
export async function checkObjects(
  manifest: Manifest,
  stack: Stack,
  prefix: string,
  nameIn: (key: string) => string | undefined,
): Promise<void> {
  const keys = await stack.keys(prefix);
  assert.equal(keys.length, 2 * manifest.size);
  await pLimit(8).map(keys, async (key) => {
    const hash = createHash('sha256');
    await pipeline((await stack.services.store.openStream(key)) ?? [], hash);
    assert.equal(hash.digest('hex'), manifest.get(nameIn(key) ?? ''), key);
  });
}

/** On disk, in history and in `latest`. */
export async function checkPulled(manifest: Manifest, stack: Stack, source: string): Promise<void> {
  await checkFolder(manifest, join(stack.folder, 'inputs', source));
  await checkObjects(manifest, stack, `raw/${source}/`, (key) => key.split('/')[2]);
}
