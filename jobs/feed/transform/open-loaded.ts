import type { Baseline } from '../../../formats/diff/baseline.js';
import type { Resend } from '../../../formats/diff/change.js';
import { openBaseline } from '../../../formats/diff/compare.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import type { FeedReader } from '../feed-reader.js';
import { fetchDoubted, partialBaseline, wholeBaseline, type Comparand } from '../load/fetch-baseline.js';
import { doubtsAbout, isSameTarget, type Loaded } from '../state.js';
import { keyedBy, targetIdentity } from '../target.js';

/** Gives as much of what is loaded as the version must be compared with. `top` is from `fetchLoaded`. */
export async function openLoaded(
  work: FeedReader,
  read: RecordsRead,
  loaded: Loaded,
  top: Baseline,
  resend: Resend | undefined,
) {
  const { run, readSettings: settings } = work;
  const target = targetIdentity(work.settings);
  const doubted = await fetchDoubted(work, doubtsAbout(work.journal.state, target));
  const [keepsAll, isRekeyed] = [settings.deletes === false, loaded.keyedBy !== keyedBy(settings)];
  const needsAll = !keepsAll || isRekeyed || resend || doubted || !isSameTarget(loaded.target, target);
  const { baseline, keepLayers }: Comparand = needsAll
    ? { baseline: await wholeBaseline(work, loaded, top) }
    : await partialBaseline(work, read.files.index, loaded, top);
  const unnamed = await openBaseline(run, baseline);
  return { baseline, keepLayers, doubted, keepsAll, isRekeyed, unnamed };
}
