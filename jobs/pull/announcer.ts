import { setTimeout as sleep } from 'node:timers/promises';
import { groupCommit } from '../../domain/concurrency.js';
import { sumOf } from '../../domain/grouping.js';
import type { Services } from '../../platform/services.js';
import { announceForwarded } from '../firehose/forwarding.js';
import { announceFilesAhead } from '../firehose/ledger-journal.js';
import type { RawHistory } from '../history/raw-history.js';
import { firehoseChooser, firehosesOf } from '../sources/forward-rules.js';
import type { Source } from '../sources/schema.js';
import type { WantedFile } from './choose-files.js';

/** Shorter than a delivery waits for more files, so that it keeps its login. */
const WAKE_EVERY_MS = 400;

/** Keeps the firehoses of `forward` at work while one attempt at a pull runs. */
export class Announcer {
  private readonly ended = new AbortController();
  private readonly tasks = new Set<Promise<unknown>>();
  private readonly announceSoon = groupCommit(async () => {
    if (this.ended.signal.aborted) return;
    await announceForwarded(this.services, this.source.name, this.history.journal);
    await sleep(WAKE_EVERY_MS, undefined, { signal: this.ended.signal });
  });

  constructor(
    private readonly services: Services,
    private readonly source: Source,
    private readonly history: RawHistory,
  ) {}

  /** Lets each firehose log in during the download. A file of a known size may be unchanged, and is not worth a login. */
  expect(files: WantedFile[]): void {
    const firehosesFor = firehoseChooser(this.source);
    const isNew = ({ feed, path, size }: WantedFile) => (this.history.lastRecorded(feed, path)?.size ?? -1) !== size;
    for (const id of firehosesOf(this.source)) {
      const own = files.filter((file) => file.size && isNew(file) && firehosesFor(file.path).includes(id));
      const bytes = sumOf(own, ({ size = 0 }) => size);
      if (bytes > 0) this.meanwhile(announceFilesAhead(this.services, id, bytes));
    }
  }

  /** Call it after a file is recorded. */
  recorded(): void {
    if (this.source.forward) this.meanwhile(this.announceSoon());
  }

  /** Also announces what an earlier attempt recorded before it died. Resolves to the run's files for each firehose. */
  async end(runMs: number): Promise<Record<string, number> | undefined> {
    const { services, source, history } = this;
    this.ended.abort();
    await Promise.all(this.tasks);
    await announceForwarded(services, source.name, history.journal);
    const counts = firehosesOf(source).map((id) => {
      const { lastRun } = history.journal.forwards.get(id) ?? {};
      return [id, lastRun?.runMs === runMs ? lastRun.files : 0] as const;
    });
    return counts.length > 0 ? Object.fromEntries(counts) : undefined;
  }

  /** These only save time. `end` makes up for one that fails. */
  private meanwhile(task: Promise<unknown>): void {
    const tracked: Promise<unknown> = task.catch(() => {}).finally(() => this.tasks.delete(tracked));
    this.tasks.add(tracked);
  }
}
