import { failureOf } from '../../domain/failures.js';
import { INTERNAL } from '../../domain/layout.js';

const PROBE_KEY = `${INTERNAL}probes/writable`;
const TRUST_MS = { success: 30_000, failure: 3_000 };
const PROBE_LIMIT_MS = 10_000;
const LARGEST_PROBE_BYTES = 1_000_000;

type Write = (key: string, body: Buffer, signal: AbortSignal) => Promise<void>;

/** Whether the bucket takes this process's writes. A write that succeeded tells that, so a busy process needs no probe. */
export class WriteHealth {
  private verdict: { failure?: string; untilMs: number } = { untilMs: 0 };
  private probing: Promise<string | undefined> | undefined;
  /** A bucket that is nearly full still takes a few bytes, so the probe is as large as the write that failed. */
  private failedBytes = 0;

  noteSuccess(bytes: number): void {
    if (bytes < this.failedBytes) return;
    this.failedBytes = 0;
    this.verdict = { untilMs: performance.now() + TRUST_MS.success };
  }

  /** One failed write does not prove that the bucket is down, but it makes the next check probe. */
  noteFailure(bytes: number): void {
    this.failedBytes = Math.min(Math.max(this.failedBytes, bytes), LARGEST_PROBE_BYTES);
    if (!this.verdict.failure) this.verdict.untilMs = 0;
  }

  /** Resolves to the reason why writes fail, if they do. */
  async failure(write: Write): Promise<string | undefined> {
    if (performance.now() < this.verdict.untilMs) return this.verdict.failure;
    return (this.probing ??= this.probe(write).finally(() => (this.probing = undefined)));
  }

  private async probe(write: Write): Promise<string | undefined> {
    const deadline = AbortSignal.timeout(PROBE_LIMIT_MS);
    try {
      await write(PROBE_KEY, Buffer.alloc(this.failedBytes), deadline);
      return undefined;
    } catch (error) {
      const failure = deadline.aborted
        ? `The store did not answer a write in ${PROBE_LIMIT_MS / 1000} s`
        : failureOf(error).message;
      this.verdict = { failure, untilMs: performance.now() + TRUST_MS.failure };
      return failure;
    }
  }
}
