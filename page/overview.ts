import type { Problem, Status } from '../jobs/status/schema.js';
import { legend } from './chart.js';
import { button } from './controls.js';
import { actions, find, make, small, table, temporalLink, update, type Child, type Tone } from './dom.js';
import { showFeed } from './feed-panel.js';
import { allowDeletionsButton, dismissButton, FEED_COLUMNS, feedRow, reloadButton, retryLoadButton } from './feeds.js';
import { filesButton, FIREHOSE_COLUMNS, firehoseRow, labelOf, retryButton, updateFirehosePanel } from './firehoses.js';
import { amount, number } from './format.js';
import { runButton, SOURCE_COLUMNS, sourceRow } from './sources.js';

const DAY_MS = 86_400_000;
/** One partner that is down can fail dozens of sources, and their rows say the rest. */
const MOST_PROBLEMS_SHOWN = 12;

export function showOverview(status: Status, filter: string): void {
  const { problems, sources, feeds, firehoses } = status;
  const matches = (...names: string[]) => names.some((name) => name.toLowerCase().includes(filter.toLowerCase()));
  const section = <Item>(
    about: Problem['about'],
    items: Item[],
    namesOf: (item: Item) => string[],
    rowOf: (item: Item, own: Problem[]) => HTMLElement,
  ) =>
    items
      .filter((item) => matches(...namesOf(item)))
      .map((item) => ({ item, own: problems.filter((one) => one.about === about && one.subject === namesOf(item)[0]) }))
      .sort((one, other) => Math.sign(other.own.length) - Math.sign(one.own.length))
      .map(({ item, own }) => rowOf(item, own));

  document.title = problems.length > 0 ? `(${problems.length}) Quayside` : 'Quayside';
  update(find('#glance'), glance(status));
  const listed = problems.filter(({ about, label, subject }) => about === 'system' || matches(label, subject));
  update(find('#problems'), [
    ...listed.slice(0, MOST_PROBLEMS_SHOWN).map((problem) => problemCard(problem, status)),
    listed.length > MOST_PROBLEMS_SHOWN &&
      small(`And ${listed.length - MOST_PROBLEMS_SHOWN} more. Filter by name to see their causes.`),
  ]);
  const fill = (title: string, columns: string[], rows: HTMLElement[], advice: string, extra?: Child) =>
    update(find(`#${title.toLowerCase()}`), [
      make('div', 'row', make('h2', '', title), actions(extra)),
      rows.length > 0 ? table(columns, rows) : make('p', 'quiet', filter ? 'None matches the filter.' : advice),
    ]);
  fill(
    'Sources',
    SOURCE_COLUMNS,
    section('source', sources, ({ name }) => [name], sourceRow),
    'None yet. Describe them in quayside.yaml, and run quayside apply.',
  );
  fill(
    'Feeds',
    FEED_COLUMNS,
    section('feed', feeds, ({ name }) => [name], feedRow),
    'None yet. Give a source a feed, to see what changes in its files.',
    legend(),
  );
  const byLabel = firehoses.toSorted((one, other) => labelOf(one).localeCompare(labelOf(other)));
  fill(
    'Firehoses',
    FIREHOSE_COLUMNS,
    section('firehose', byLabel, (one) => [one.id, labelOf(one), one.target], firehoseRow),
    'None yet. POST /v1/configs creates one.',
  );
  updateFirehosePanel();
}

/** The three summary tiles at the top of the page. */
function glance({ at, problems, sources, feeds, firehoses }: Status): HTMLElement[] {
  const countWithProblems = (about: Problem['about']) =>
    new Set(problems.filter((one) => one.about === about).map(({ subject }) => subject)).size;
  const isRecent = (time?: string) => time !== undefined && Date.parse(at) - Date.parse(time) < DAY_MS;
  const outcomes = feeds.flatMap((feed) => feed.outcomes.filter((outcome) => isRecent(outcome.at)));
  const changes = outcomes.reduce((sum, { created, updated, deleted }) => sum + created + updated + deleted, 0);
  const backlog = firehoses.reduce((sum, firehose) => sum + firehose.backlog.files, 0);
  const isStalled = problems.some(({ kind }) => ['store_unwritable', 'temporal_down', 'no_worker'].includes(kind));
  const tile = (question: string, about: Problem['about'], total: number, detail: string) => {
    const count = countWithProblems(about);
    const all = `${number(total)} ${about}${total === 1 ? '' : 's'}`;
    const [tone, answer]: [Tone, string] =
      count > 0
        ? ['bad', `${count} of ${all} ${count === 1 ? 'needs' : 'need'} attention`]
        : total === 0
          ? ['idle', `No ${about}s`]
          : isStalled
            ? ['warn', `${all} at a standstill`]
            : ['good', `${all}, no problems`];
    return make('div', `tile ${tone}`, small(question), make('strong', '', answer), small(detail));
  };
  return [
    tile(
      'Did every file arrive?',
      'source',
      sources.length,
      `${number(sources.filter((one) => isRecent(one.last_version)).length)} brought new files in the last 24 h`,
    ),
    tile('What changed?', 'feed', feeds.length, `${amount(changes, 'record')} changed in the last 24 h`),
    tile('Is anything stuck on the way out?', 'firehose', firehoses.length, `${amount(backlog, 'file')} waiting`),
  ];
}

function problemCard(problem: Problem, status: Status): HTMLElement {
  const { about, subject, label, title, message } = problem;
  const heading = make('h3', '', make('span', 'toned', title), about !== 'system' && ` · ${label}`);
  const card = make(
    'div',
    'problem bad',
    make('div', '', heading, make('p', '', message)),
    actions(...remedies(problem, status)),
  );
  card.dataset.id = subject;
  return card;
}

function remedies({ kind, about, subject }: Problem, { sources, feeds, firehoses }: Status): Child[] {
  if (about === 'source') {
    const source = sources.find(({ name }) => name === subject)!;
    return kind === 'run_failed'
      ? [temporalLink(source.last_run?.url), runButton(source, 'Run again')]
      : [runButton(source, 'Run now')];
  }
  if (about === 'feed') {
    const feed = feeds.find(({ name }) => name === subject)!;
    return [
      button('Details', () => showFeed(subject)),
      kind === 'load_held' && allowDeletionsButton(feed),
      kind === 'target_behind' && reloadButton(subject),
      (kind === 'load_failed' || kind === 'load_incomplete') && retryLoadButton(subject),
      kind !== 'target_behind' && kind !== 'table_shared' && dismissButton(feed),
    ];
  }
  const firehose = firehoses.find(({ id }) => id === subject);
  return firehose
    ? [filesButton(subject), (kind !== 'files_held' || firehose.set_aside_count > 0) && retryButton(subject)]
    : [];
}
