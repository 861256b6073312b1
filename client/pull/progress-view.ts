import cliProgress from 'cli-progress';
import { printable } from '../../domain/printable.js';
import type { PullProgress } from '../../domain/pull/run.js';
import { formatBytes } from '../../domain/quantities.js';

/** A pull's progress on standard error: a bar on a terminal, and elsewhere only the lines. */
export class ProgressView {
  private bar: cliProgress.SingleBar | undefined;
  private readonly said = new Set<string>();

  /** `tellsEvents` is for a worker whose log the user does not see. */
  constructor(private readonly tellsEvents: boolean) {}

  show({ attempt, attempts, previousFailure, storeFailure, files, totalFiles, bytes, totalBytes }: PullProgress): void {
    if (previousFailure)
      this.tell(`attempt ${attempt} of ${attempts}, after ${previousFailure.type}: ${previousFailure.message}`);
    if (storeFailure) this.tell(`waiting: ${storeFailure.message}`);
    if (!process.stderr.isTTY || totalFiles === 0) return;
    const text = `${files}/${totalFiles} files, ${formatBytes(bytes)} of ${formatBytes(Math.max(bytes, totalBytes))}`;
    if (!this.bar) {
      this.bar = new cliProgress.SingleBar(
        {
          format: '{bar} {percentage}%  {text}',
          barsize: 30,
          clearOnComplete: true,
          forceRedraw: true,
          gracefulExit: false,
        },
        cliProgress.Presets.shades_classic,
      );
      this.bar.start(1, 0, { text });
    }
    this.bar.update(totalBytes > 0 ? Math.min(1, bytes / totalBytes) : files / totalFiles, { text });
  }

  /** Writes a whole line above the bar. */
  write(line: string): void {
    process.stderr.write(this.bar ? `\r\x1b[K${line}` : line);
  }

  close(): void {
    this.bar?.stop();
    this.bar = undefined;
  }

  private tell(event: string): void {
    if (this.tellsEvents && !this.said.has(event)) this.write(`${printable(event)}\n`);
    this.said.add(event);
  }
}
