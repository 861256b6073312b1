import { OpenFiles } from '../../platform/open-files.js';

/**
 * Works on several files at once, started in their order, as far as the process may open them. Each is given its `turn`,
 * which settles once the files of its feed before it have, and rejects if one of them did. Resolves when all have
 * settled, whatever became of them.
 */
export async function inFeedOrder<File extends { feed: string }>(
  files: File[],
  atOnce: number,
  work: (file: File, turn: Promise<void> | undefined) => Promise<void>,
): Promise<void> {
  const lastOfFeed = new Map<string, Promise<void>>();
  const openFiles = new OpenFiles(atOnce);
  const running = new Set<Promise<void>>();
  for (const file of files) {
    const release = await openFiles.take();
    const turn = lastOfFeed.get(file.feed);
    const finished = work(file, turn).finally(() => turn);
    lastOfFeed.set(file.feed, finished);
    const settled: Promise<void> = finished
      .then(
        () => lastOfFeed.get(file.feed) === finished && lastOfFeed.delete(file.feed),
        () => {},
      )
      .then(() => {
        running.delete(settled);
        release();
      });
    running.add(settled);
  }
  await Promise.all(running);
}
