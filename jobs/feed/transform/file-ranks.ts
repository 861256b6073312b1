import type { Timestamp } from '../../../domain/layout.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedReader } from '../feed-reader.js';
import { isNewer, type OrderedFile } from '../gaps.js';
import type { Loaded } from '../state.js';
import { orderedFileIn } from './not-loaded.js';

interface NumberedFile {
  /** The file's number in the index, where 0 means an unknown file. */
  number: number;
  version: Timestamp;
  file: OrderedFile;
}

/** After this many versions, the files that no record comes from any more are dropped from the list. */
const PRUNE_EVERY = 1_000;

/** Under `deletes: false`, which file set each record, so that an older file never overwrites what a newer one set. */
export class FileRanks {
  private constructor(
    private readonly work: FeedReader,
    private readonly earlier: NumberedFile[],
    private readonly own: NumberedFile,
    private readonly isLate: boolean,
  ) {}

  /** Resolves to nothing for a feed that needs no ranks. */
  static async open(work: FeedReader, version: PendingVersion, loaded?: Loaded): Promise<FileRanks | undefined> {
    if (work.readSettings.deletes !== false || !work.readSettings.key?.length) return undefined;
    const orderedFile = orderedFileIn(work, version);
    const earlier = (loaded?.filesKey && (await work.store.getJson<NumberedFile[]>(loaded.filesKey))) || [];
    const { at, replayOf: received = at, superseded } = version;
    const file = (superseded && earlier.findLast((each) => each.version === received)?.file) || orderedFile;
    return new FileRanks(work, earlier, { number: work.turn + 1, version: received, file }, superseded);
  }

  get number(): number {
    return this.own.number;
  }

  /** The numbers of the files whose records this version must leave alone. */
  get newer(): number[] {
    const { file, version } = this.own;
    const isCorrection = file.cameAt !== version;
    if (!this.isLate && !isCorrection) return [];
    const newer = this.earlier.filter((each) => isNewer(each.file, file, this.work.readSettings));
    return [...(this.isLate ? [0] : []), ...newer.map(({ number }) => number)];
  }

  /** Stores the list, and resolves to its key. `inUse` has the files of all the earlier records, if those are known. */
  async keep(inUse: Set<number> | undefined): Promise<string> {
    let { earlier } = this;
    if (inUse && earlier.length > PRUNE_EVERY && this.number % PRUNE_EVERY === 0)
      earlier = earlier.filter(({ number }) => inUse.has(number) || number > this.number - PRUNE_EVERY);
    const key = this.work.journal.newKey(this.work.turn, 'files.json');
    await this.work.store.putJson(key, [...earlier, this.own]);
    return key;
  }
}
