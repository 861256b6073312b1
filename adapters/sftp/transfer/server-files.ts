import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';

/** Small files are closed within this time. Large ones are few, and may take hours. */
const DRAIN = { looks: 100, everyMs: 50 };

const servers = new Map<string, ServerFiles>();

/** Counts the files that this process has open on one server, whose limit may hold over all of its sessions. */
export class ServerFiles {
  /** Being opened, open, or closed without a reply yet. */
  count = 0;
  /** While it is set, no session opens a further file. */
  pause: Promise<unknown> | undefined;
  private readonly inTurn = pLimit(1);
  /** How many stayed open when they were last waited for. */
  private lasting = 0;

  static of(address: string): ServerFiles {
    const key = address.toLowerCase();
    if (!servers.has(key)) servers.set(key, new ServerFiles());
    return servers.get(key)!;
  }

  /** Runs `open` once the other sessions' files are closed, as far as they close soon. */
  alone<T>(open: () => Promise<T>): Promise<T> {
    return this.inTurn(() => {
      const opening = this.drain().then(open);
      this.pause = opening.catch(() => {}).then(() => (this.pause = undefined));
      return this.pause.then(() => opening);
    });
  }

  private async drain(): Promise<void> {
    for (let look = 0; look < DRAIN.looks && this.count > this.lasting; look++) await sleep(DRAIN.everyMs);
    this.lasting = this.count;
  }

  closed(): void {
    this.lasting = Math.min(this.lasting, --this.count);
  }
}
