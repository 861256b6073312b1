/** With fewer downloads under way, the next file is too far off to wait for. */
const BUSY_DOWNLOADS = 8;
const MOST_FILES = 64;
const LONGEST_WAIT_MS = 200;

/**
 * Holds small files back for a moment, so that they are recorded together. Files that trickle in from a busy server would
 * each cost the store several requests, where a crowd shares its journal entries and archives.
 */
export class Gathering {
  private downloads = 0;
  private waiting: (() => void)[] = [];
  private timer: NodeJS.Timeout | undefined;

  async during<T>(download: () => Promise<T>): Promise<T> {
    this.downloads++;
    try {
      return await download();
    } finally {
      if (--this.downloads < BUSY_DOWNLOADS) this.release();
    }
  }

  join(): Promise<void> {
    return new Promise((resolve) => {
      if (this.waiting.push(resolve) >= MOST_FILES || this.downloads < BUSY_DOWNLOADS) this.release();
      else this.timer ??= setTimeout(() => this.release(), LONGEST_WAIT_MS);
    });
  }

  private release(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const resolve of this.waiting.splice(0)) resolve();
  }
}
