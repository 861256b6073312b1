import { quoted } from '../../domain/text.js';
import { LIMITS, unreadable } from '../limits.js';
import { withinMs } from '../time-limit.js';

/** The user's `records`, with a limit on its time: a regular expression can backtrack for years. */
export class LinePattern {
  /** For a pattern such as `^04`. Comparing bytes is several times quicker than decoding each line. */
  readonly prefix: Buffer | undefined;
  private readonly expression: RegExp;
  private leftMs = LIMITS.patternMs;

  constructor(private readonly source: string) {
    this.expression = new RegExp(source, 'u');
    this.prefix = /^\^[\w ]+$/.test(source) ? Buffer.from(source.slice(1)) : undefined;
  }

  /** Whether each line of `text` matches. */
  testLines(text: string): boolean[] {
    const lines = text.split(text.includes('\r') ? /\r\n?|\n/ : '\n');
    this.leftMs += (text.length / 1e6) * LIMITS.patternMsPerMb;
    const startedMs = performance.now();
    const matches = withinMs(this.leftMs, () => lines.map((line) => this.expression.test(line)));
    this.leftMs -= performance.now() - startedMs;
    if (matches) return matches;
    throw unreadable(
      `matching its lines against ${quoted(this.source)} takes too long. Give \`records\` a simpler pattern, such as ^04.`,
    );
  }
}
