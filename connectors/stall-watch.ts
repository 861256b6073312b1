import { QuaysideError } from '../domain/failures.js';

/** The deadline is counted in ticks. With a clock, a blocked event loop would look like a silent server. */
const TICKS_PER_DEADLINE = 10;

/**
 * The no-progress deadline of one connection. An answer on any channel counts for all of them: on a slow link, one
 * channel's requests wait behind another's.
 */
export class StallWatch {
  private answers = 0;

  constructor(
    private readonly address: string,
    private readonly stallMs: number,
    private readonly advice = 'If this keeps happening, set transfer: cautious, or raise stall_timeout.',
  ) {}

  heard(): void {
    this.answers++;
  }

  /** Calls `onStall` once nothing was heard for the whole deadline while `isWaiting`. Returns how to stop watching. */
  watch(isWaiting: () => boolean, onStall: (error: QuaysideError) => void): () => void {
    let [answers, silentTicks] = [this.answers, 0];
    const ticker = setInterval(() => {
      silentTicks = isWaiting() && answers === this.answers ? silentTicks + 1 : 0;
      answers = this.answers;
      if (silentTicks > TICKS_PER_DEADLINE) onStall(this.stalled());
    }, this.stallMs / TICKS_PER_DEADLINE).unref();
    return () => clearInterval(ticker);
  }

  private stalled(): QuaysideError {
    return new QuaysideError(
      'Stalled',
      `${this.address} answered nothing for ${this.stallMs / 1000} s. ${this.advice}`,
    );
  }
}
