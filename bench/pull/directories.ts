import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import type { Bench } from '../bench.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** Each file's SHA-256, by name. */
export type Manifest = Map<string, string>;

export const smallFiles = (bench: Bench, count: number) =>
  Array.from({ length: count }, () => bench.integer(4 * KIB, 28 * KIB));

/** The sizes of each directory's files. */
export const DIRECTORIES = {
  mixed: (bench: Bench) => [...[120, 20, 5].map((size) => bench.scaled(size * MIB)), ...smallFiles(bench, 30)],
  small: (bench: Bench) => smallFiles(bench, bench.scaled(1_000)),
  big: (bench: Bench) => [bench.scaled(512 * MIB)],
  medium: (bench: Bench) => Array.from({ length: bench.scaled(150) }, () => bench.integer(100 * KIB, 3 * MIB)),
  one: (bench: Bench) => smallFiles(bench, 1),
};

/** Fills the folder with files of the given sizes, an hour old and safely on disk. */
export async function writeFiles(bench: Bench, folder: string, sizes: number[]): Promise<Manifest> {
  const manifest: Manifest = new Map();
  const anHourAgo = new Date(Date.now() - 3_600_000);
  for (const [index, size] of sizes.entries()) {
    const name = `file-${index}.bin`;
    const hash = createHash('sha256');
    const file = await open(join(folder, name), 'w');
    for (let left = size; left > 0; left -= 8 * MIB) {
      const bytes = bench.bytes(Math.min(left, 8 * MIB));
      hash.update(bytes);
      await file.writeFile(bytes);
    }
    await file.utimes(anHourAgo, anHourAgo);
    if (size > MIB) await file.sync();
    await file.close();
    manifest.set(name, hash.digest('hex'));
  }
  return manifest;
}
