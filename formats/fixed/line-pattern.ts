import { createContext, Script } from 'node:vm';
import { quoted } from '../../domain/text.js';
import { LIMITS, unreadable } from '../limits.js';

const CALL = new Script('work()');

/** The user's `records`. A regular expression can backtrack for years, and only `vm` can interrupt it. */
export class LinePattern {
  private readonly expression: RegExp;
  private readonly context = createContext();
  private leftMs = LIMITS.patternMs;

  constructor(private readonly source: string) {
    this.expression = new RegExp(source, 'u');
  }

  /** Whether each line of `text` matches. */
  testLines(text: string): boolean[] {
    const lines = text.split(text.includes('\r') ? /\r\n?|\n/ : '\n');
    this.context.work = () => lines.map((line) => this.expression.test(line));
    this.leftMs += (text.length / 1e6) * LIMITS.patternMsPerMb;
    const startedMs = performance.now();
    try {
      return CALL.runInContext(this.context, { timeout: Math.max(1, Math.ceil(this.leftMs)) }) as boolean[];
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      throw unreadable(
        `matching its lines against ${quoted(this.source)} takes too long. Give \`records\` a simpler pattern, such as ^04.`,
      );
    } finally {
      this.leftMs -= performance.now() - startedMs;
    }
  }
}
