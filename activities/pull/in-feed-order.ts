/**
 * Works on several files at once, started in their order. Each is given its `turn`, which settles once the files of its
 * feed before it have, and rejects if one of them did. Resolves when all have settled, whatever became of them.
 */
export async function inFeedOrder<File extends { feed: string }>(
  files: File[],
  atOnce: number,
  work: (file: File, turn: Promise<void> | undefined) => Promise<void>,
): Promise<void> {
  const lastOfFeed = new Map<string, Promise<void>>();
  // Lanes share one iterator, so that a file which waits costs no memory.
  const waiting = files.values();

  async function lane(): Promise<void> {
    for (const file of waiting) {
      const turn = lastOfFeed.get(file.feed);
      const finished = work(file, turn).finally(() => turn);
      lastOfFeed.set(file.feed, finished);
      await finished.then(
        () => lastOfFeed.get(file.feed) === finished && lastOfFeed.delete(file.feed),
        () => {},
      );
    }
  }

  await Promise.all(Array.from({ length: Math.min(atOnce, files.length) }, lane));
}
