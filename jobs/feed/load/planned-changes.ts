import { join } from 'node:path';
import { QuaysideError } from '../../../domain/failures.js';
import { jsonKey } from '../../../domain/layout.js';
import { parseChange, type Change } from '../../../formats/diff/change.js';
import type { Results, writeResults } from '../../../formats/diff/write-results.js';
import { fileLines } from '../../../formats/line-cursor.js';
import { IndexCursor } from '../../../formats/records/index-entry.js';
import { itemOn } from '../../../formats/records/json-array.js';
import type { FeedWork } from '../feed-work.js';
import type { Plan } from '../state.js';

export interface PlannedChange extends Pick<Change, 'key' | 'before' | 'after'> {
  /** The length of its `changeLine`. */
  characters: number;
}

type ResultsRequest = Required<Pick<Parameters<typeof writeResults>[0], 'refusals' | 'part'>> & { errors?: string };

/** A plan's changes, in local files. */
export class PlannedChanges {
  private listing: Promise<string> | undefined;

  private constructor(
    private readonly work: FeedWork,
    private readonly stored: string,
    /** The records, if the plan creates each of them. `stored` then has only their index. */
    readonly created: string | undefined,
  ) {}

  static async fetch(work: FeedWork, { changesKey, isAllNew, next }: Plan): Promise<PlannedChanges> {
    const fetch = (key: string, name: string) => work.meanwhile(work.fetch(key, join(work.folder, name)));
    const [stored, created] = await Promise.all([
      fetch(changesKey, 'planned.tsv'),
      isAllNew ? fetch(next.recordsKey ?? jsonKey(work.feed, next.at), 'planned.json') : undefined,
    ]);
    return new PlannedChanges(work, stored, created);
  }

  /** Resolves to the path of a file of `changeLine`s. */
  async asFile(): Promise<string> {
    const { work, stored: index, created: records } = this;
    if (!records) return index;
    const changes = join(work.folder, 'planned-changes.tsv');
    return (this.listing ??= work.run('listAsCreated', { records, index, changes }).then(() => changes));
  }

  /** If every record was created, the records serve as the `_created` file. */
  async results(request: ResultsRequest): Promise<Results> {
    const { run, folder } = this.work;
    const created = request.refusals.length === 0 && this.created;
    if (!created) return run('writeResults', { ...request, changes: await this.asFile(), folder });
    const { files, counts } = await run('writeResults', { ...request, folder });
    return { files: { ...files, created }, counts: { ...counts, created: request.part.count } };
  }

  *[Symbol.iterator](): Generator<PlannedChange, void> {
    if (this.created) return yield* creations(this.stored, this.created);
    for (const text of fileLines(this.stored)) {
      const { key, before, after } = parseChange(text);
      yield { key, before, after, characters: text.length };
    }
  }
}

function* creations(index: string, records: string): Generator<PlannedChange, void> {
  const [entry, lines] = [new IndexCursor(index), fileLines(records)];
  try {
    // Skips the line with the array's opening bracket.
    lines.next();
    while (entry.next()) {
      const after = itemOn(lines.next().value ?? '');
      if (!after) throw new QuaysideError('Unexpected', 'The version under json/ has lost records. Restore it.');
      const key = entry.key();
      yield { key, before: '', after, characters: key.length + after.length + String(entry.origin).length + 4 };
    }
  } finally {
    entry.close();
    lines.return();
  }
}
