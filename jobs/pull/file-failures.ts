import { failureOf } from '../../domain/failures.js';
import type { PullSummary } from '../../domain/pull-run.js';
import { redact } from '../../domain/redaction.js';
import { counted, printable } from '../../domain/text.js';
import type { Unreadable } from './list-source.js';

const NAMED_AT_MOST = 20;

/** Whether a retry would fail in the same way. */
export const isLasting = (error: unknown): boolean => ['FileRefused', 'BadData'].includes(failureOf(error).type);

/** What went wrong with single files in one attempt, sorted by what it means for the others. */
export class FileFailures {
  /** The first failure that ends the attempt. Files under way finish if they can, and no others start. */
  fatal: unknown;
  /** The first file that was still being written. The others go on, and then the attempt fails. */
  unsteady: unknown;
  private readonly uncleared = new Set<string>();

  /** `unreadable` are those that no further attempt would bring. */
  constructor(readonly unreadable: Unreadable[]) {}

  /** Rethrows what should hold back the later files of the feed: a failure that the next attempt may overcome. */
  note(path: string, error: unknown): void {
    const { type, message } = failureOf(error);
    if (isLasting(error)) {
      this.unreadable.push({ path, reason: message });
      return;
    }
    if (type === 'FileNotSteady') this.unsteady ??= error;
    else this.fatal ??= error;
    throw error;
  }

  /** Remembers if `after` fails at this file, which has arrived all the same. */
  clearing<T>(path: string, work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      this.uncleared.add(path);
      throw error;
    });
  }

  describeUnreadable({ source, files }: PullSummary): string | undefined {
    const { length } = this.unreadable;
    if (length === 0) return undefined;
    const uncleared = this.unreadable.filter(({ path }) => this.uncleared.has(path)).length;
    const faults = [
      length > uncleared && `${length - uncleared} had errors`,
      uncleared > 0 && `${uncleared} could not be deleted or moved afterwards`,
    ];
    const lines = [
      `${source}: ${counted(files, 'file')} arrived, but ${faults.filter(Boolean).join(', and ')}:`,
      ...this.unreadable
        .slice(0, NAMED_AT_MOST)
        .map(({ path, reason }) => printable(`${path}: ${reason.slice(0, 500)}`)),
      ...(length > NAMED_AT_MOST ? [`and ${length - NAMED_AT_MOST} more, named in the log`] : []),
    ];
    return redact(lines.join('\n'));
  }
}
