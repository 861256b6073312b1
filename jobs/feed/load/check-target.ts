import type { TableLook } from '../../../connectors/contracts/target.js';
import { QuaysideError } from '../../../domain/failures.js';
import type { Resend } from '../../../formats/diff/change.js';
import { wake } from '../../../platform/temporal/wake.js';
import { listSources } from '../../sources/stored-sources.js';
import { cachedFeedJournal } from '../feed-journal.js';
import type { FeedWork } from '../feed-work.js';
import { differingConstants, feedsOfSameTable, mayShareTable } from '../shared-tables.js';
import { dueReload, type Loaded } from '../state.js';
import { droppedTable, findingInTarget, resendFor, tableOf } from '../target.js';

export interface TargetCheck {
  resend: Resend | undefined;
  /** For `Loaded`. */
  reloadNumber: number | undefined;
}

/** Decides whether the baseline may be trusted. Throws if the table was emptied, and a person must say what to do. */
export async function checkTarget(work: FeedWork, loaded: Loaded, look: TableLook | undefined): Promise<TargetCheck> {
  const { feed, settings, journal } = work;
  const finding = findingInTarget(look, loaded, settings);
  if (finding && finding !== dueReload(journal.state)) await journal.wantReload(finding);
  const resend =
    droppedTable(feed, look, loaded, settings) ?? resendFor(feed, loaded, dueReload(journal.state), settings);
  if (typeof resend === 'object') throw new QuaysideError(resend.type, resend.message);
  return { resend, reloadNumber: journal.state.reload?.number };
}

/** Once this feed writes to an empty shared table, the other feeds can no longer see that they must reload. */
export async function reloadFeedsOfSameTable(work: FeedWork, look: TableLook): Promise<void> {
  const { store, temporal } = work.services;
  if (look.state === 'filled' || !mayShareTable(work.settings)) return;
  for (const { name, settings } of await otherFeedsOfTable(work)) {
    const journal = cachedFeedJournal(store, name);
    const { loaded } = await journal.refresh();
    const finding = loaded && findingInTarget(look, loaded, settings);
    if (!finding || dueReload(journal.state)) continue;
    await journal.wantReload(finding);
    await wake(temporal, 'feed', name);
  }
}

export const otherFeedsOfTable = async ({ services, feed }: FeedWork) =>
  feedsOfSameTable(await listSources(services.vault), feed);

/** Under `append`: why the rows of one of the feed's files cannot be found in its table, and what to do. */
export async function whyUntraceable(work: FeedWork, look: TableLook | undefined): Promise<string | undefined> {
  if (!look || look.traces === 'feed') return undefined;
  const table = `The table ${tableOf(work.settings)?.name}`;
  if (!look.traces)
    return `${table} does not say which file each row came from. Add a text column \`_file\`, or one with \`from: $file.name\`, and fill it in for the rows that are there.`;
  const isInTable = (field: string) => look.columns.some((spellings) => spellings.includes(field));
  const rival = (await otherFeedsOfTable(work)).find(
    ({ settings }) => !differingConstants(work.settings, settings).some(isInTable),
  );
  return (
    rival &&
    `${table} also has rows of ${rival.name}, whose files may have the same names. Add a text column \`_feed\`, or a constant that differs between the feeds, and fill it in for the rows that are there.`
  );
}
