import type { Changes } from '../jobs/past/change-reports.js';
import type { Version } from '../api/replies.js';
import type { ResultKind } from '../domain/layout.js';
import { lastLoadOf } from '../domain/outcome.js';
import { formatBytes } from '../domain/text.js';
import type { OutcomeReport } from '../jobs/status/schema.js';
import { download, get, Refusal, withQuery, shown } from './api.js';
import { chart, legend } from './chart.js';
import { button, loading, openPanel } from './controls.js';
import { actions, make, row, small, table, temporalLink, type Child } from './dom.js';
import { exactly, number } from './format.js';
import { entriesView, keepingDigits } from './records.js';

const VERSIONS_AT_ONCE = 10;
const TITLES = { created: 'Created', updated: 'Updated', deleted: 'Deleted', error: 'Errors' };

export function downloadButton(label: string, feed: string, stage: string, at: string, rawName?: string): Child {
  const fileName = rawName?.replace(/.*\//s, '') ?? `${feed}_${at}_${stage}.json`.replace(/[/:]/g, '-');
  return button(label, () => download(withQuery('history/content', { feed, stage, at }), fileName));
}

/** `at` is the version whose changes are shown: by default the last one. A feed that is not declared has versions alone. */
export function showFeed(name: string, at?: string): void {
  const feed = shown.status?.feeds.find((one) => one.name === name);
  const chosen = at ?? (feed && (lastLoadOf(feed) ?? feed.outcomes.at(-1))?.at);
  const panel = openPanel(name, temporalLink(feed?.url));
  const barFor = (outcome: OutcomeReport) =>
    Object.assign(
      button('', () => showFeed(name, outcome.at)),
      { ariaCurrent: outcome.at === chosen ? 'true' : null },
    );
  if (feed && chosen) {
    const outcome = feed.outcomes.find((one) => one.at === chosen);
    panel.append(
      make('div', '', chart(feed.outcomes, barFor), legend()),
      loading(() => changesOf(name, chosen, outcome)),
    );
  }
  panel.append(
    make('h3', '', 'Files as received'),
    loading(() => versionsOf(name, feed !== undefined)),
  );
}

async function changesOf(feed: string, at: string, outcome: OutcomeReport | undefined): Promise<Child[]> {
  const changes = await get<Changes>(withQuery('history/changes', { feed, at, limit: '20' }), keepingDigits);
  const part = (kind: ResultKind) => {
    const { entries, more } = changes[kind];
    if (entries.length === 0 && !more) return undefined;
    const count = outcome?.[kind === 'error' ? 'errors' : kind];
    const title = make('h3', `toned ${kind}`, count ? `${TITLES[kind]}: ${number(count)}` : TITLES[kind]);
    const heading = make(
      'div',
      'row',
      title,
      more && small(`the first ${entries.length}`),
      actions(downloadButton('Download', feed, kind, at)),
    );
    return make('div', '', heading, make('div', 'records', ...entriesView(kind, entries)));
  };
  const parts = (['error', 'updated', 'created', 'deleted'] as const).map(part);
  const hasRecords = !outcome || (outcome.kind === 'version' && outcome.records > 0);
  return [
    make(
      'div',
      'row',
      make('h3', '', `Version of ${exactly(at)}`),
      actions(hasRecords && downloadButton('Download all records', feed, 'json', at)),
    ),
    outcome?.failure && make('p', 'toned bad', `${outcome.failure.type}: ${outcome.failure.message}`),
    outcome?.left_out && make('p', 'toned warn', `The table has no column for: ${outcome.left_out.join(', ')}`),
    ...(parts.some(Boolean) ? parts : [make('p', 'quiet', 'No record changed.')]),
  ];
}

async function versionsOf(feed: string, isDeclared: boolean): Promise<Child[]> {
  const listing = table(['Version', 'File', 'Size', ''], []);
  let query: Record<string, string> = { feed, limit: String(VERSIONS_AT_ONCE) };
  const addOlder = async () => {
    const versions = await get<Version[]>(withQuery('history', query));
    for (const { at, name, size } of versions.toReversed()) {
      const version = isDeclared ? button(exactly(at), () => showFeed(feed, at), 'link') : exactly(at);
      listing.tBodies[0]!.append(
        row(version, name, formatBytes(size), actions(downloadButton('Download', feed, 'raw', at, name))),
      );
    }
    older.hidden = versions.length < VERSIONS_AT_ONCE;
    if (versions[0]) query = { ...query, at: new Date(Date.parse(versions[0].at) - 1_000).toISOString() };
  };
  const older = button('Older versions', addOlder);
  try {
    await addOlder();
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return [make('p', 'quiet', 'No file has come yet.')];
    throw error;
  }
  return [listing, older];
}
