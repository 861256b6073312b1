import { formatBytes } from '../../domain/quantities.js';
import { LIMITS, unreadable } from '../limits.js';

/** What is left for one received file to inflate to, over all its layers and entries. */
export class Inflation {
  private readonly limitBytes: number;
  private usedBytes = 0;

  constructor(receivedBytes: number) {
    this.limitBytes = Math.max(LIMITS.inflatedBytes, receivedBytes * LIMITS.inflationRatio);
  }

  use(bytes: number): void {
    this.usedBytes += bytes;
    if (this.usedBytes <= this.limitBytes) return;
    throw unreadable(
      `it inflates to more than ${formatBytes(this.limitBytes)}. The limit is ${LIMITS.inflationRatio} times a ` +
        `file's size, or ${formatBytes(LIMITS.inflatedBytes)} if that is more. Have it sent uncompressed.`,
    );
  }
}
