import { mkdir, mkdtemp, readdir, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';

const TOUCH_EVERY_MS = 20_000;
const ABANDONED_AFTER_MS = 5 * 60_000;

/** Runs `work` with an empty private folder under `<home>/scratch`, and removes it afterwards. */
export const withScratch = <T>(home: string, work: (folder: string) => Promise<T>): Promise<T> =>
  withFolderIn(join(home, 'scratch'), work);

/**
 * Like `withScratch`, under any parent. It also removes the folders that killed processes left there. A live folder is
 * told by its time, which its owner keeps fresh: process ids mean nothing on a volume that containers share.
 */
export async function withFolderIn<T>(parent: string, work: (folder: string) => Promise<T>): Promise<T> {
  await mkdir(parent, { recursive: true });
  await removeAbandoned(parent);
  const folder = await mkdtemp(join(parent, 'work-'));
  const touch = setInterval(() => void utimes(folder, new Date(), new Date()).catch(() => {}), TOUCH_EVERY_MS);
  try {
    return await work(folder);
  } finally {
    clearInterval(touch);
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function removeAbandoned(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    const folder = join(parent, name);
    const touchedMs = (await stat(folder).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (Date.now() - touchedMs > ABANDONED_AFTER_MS) await rm(folder, { recursive: true, force: true });
  }
}
