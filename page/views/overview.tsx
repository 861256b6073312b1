import { lastLoadOf } from '../../domain/outcome.js';
import { formatBytes } from '../../domain/text.js';
import type { FeedReport, FirehoseReport, Problem, SourceStatus } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { ChangeCounts, Chart, Legend } from '../components/chart.js';
import { TemporalLink, Time, type Tone } from '../components/labels.js';
import { Card, Heading, Table, type Column } from '../components/layout.js';
import { SearchBox } from '../components/navigation.js';
import { amount, number } from '../format.js';
import { labelOf, useStatus } from '../status.js';
import { Flush } from './firehose-actions.js';
import { hrefOf, ProblemCard } from './problems.js';
import { LastFile, LastRun, NextRun, SOURCE_KINDS, SourceActions } from './source.js';
import { FeedState, FirehoseState, SourceState } from './states.js';

const DAY_MS = 86_400_000;
/** One partner that is down can fail dozens of sources, and their rows say the rest. */
const MOST_PROBLEMS_SHOWN = 12;

/** The first cell of a row. The filter looks at exactly the `label` and the `details`. */
interface Named {
  subject: string;
  label: string;
  details: string;
}

const nameOfSource = ({ name, kind }: SourceStatus): Named => ({
  subject: name,
  label: name,
  details: SOURCE_KINDS[kind],
});
const nameOfFeed = ({ name }: FeedReport): Named => ({ subject: name, label: name, details: '' });

function nameOfFirehose(firehose: FirehoseReport): Named {
  const { id, name, path, target, input } = firehose;
  const place = name ? `${path} on ${target}` : target;
  return { subject: id, label: labelOf(firehose), details: input ? `${input.table} → ${place}` : place };
}

const useFilter = (): string => (useAddress().params.q ?? '').trim().toLowerCase();
const matches = (filter: string, ...texts: string[]) => texts.some((text) => text.toLowerCase().includes(filter));

export function Overview() {
  const { problems, sources, feeds, firehoses } = useStatus();
  const filter = useFilter();
  const names = {
    source: sources.map(nameOfSource),
    feed: feeds.map(nameOfFeed),
    firehose: firehoses.map(nameOfFirehose),
  };
  const listed = problems.filter(
    ({ about, subject, label }) =>
      about === 'system' || matches(filter, label, names[about].find((one) => one.subject === subject)?.details ?? ''),
  );
  return (
    <>
      <Heading title="Overview">
        <SearchBox label="Filter by name or path" />
      </Heading>
      <Glance />
      <div id="problems">
        {listed.slice(0, MOST_PROBLEMS_SHOWN).map((problem) => (
          <ProblemCard key={`${problem.kind} ${problem.subject}`} problem={problem} isNamed />
        ))}
        {listed.length > MOST_PROBLEMS_SHOWN && (
          <small>And {listed.length - MOST_PROBLEMS_SHOWN} more. Filter by name to see their causes.</small>
        )}
      </div>
      <Card id="sources" title="Sources">
        <Rows
          about="source"
          items={sources}
          nameOf={nameOfSource}
          columns={SOURCE_COLUMNS}
          advice="None yet. Describe them in quayside.yaml, and run quayside apply."
        />
      </Card>
      <Card id="feeds" title="Feeds" tools={feeds.length > 0 && <Legend />}>
        <Rows
          about="feed"
          items={feeds}
          nameOf={nameOfFeed}
          columns={FEED_COLUMNS}
          advice="None yet. Give a source a feed, to see what changes in its files."
        />
      </Card>
      <Card id="firehoses" title="Firehoses">
        <Rows
          about="firehose"
          items={firehoses.toSorted((one, other) => labelOf(one).localeCompare(labelOf(other)))}
          nameOf={nameOfFirehose}
          columns={FIREHOSE_COLUMNS}
          advice="None yet. POST /v1/configs creates one."
        />
      </Card>
    </>
  );
}

interface RowsProps<Item> {
  about: Problem['about'];
  items: Item[];
  nameOf: (item: Item) => Named;
  columns: Column<Item>[];
  advice: string;
}

/** Those with a problem come first. */
function Rows<Item>({ about, items, nameOf, columns, advice }: RowsProps<Item>) {
  const filter = useFilter();
  const troubled = new Set(useStatus().problems.flatMap((one) => (one.about === about ? [one.subject] : [])));
  const rank = (item: Item) => (troubled.has(nameOf(item).subject) ? 0 : 1);
  const nameCell = (item: Item) => {
    const { subject, label, details } = nameOf(item);
    return (
      <>
        <a href={hrefOf(about, subject)}>{label}</a>
        <small>{details}</small>
      </>
    );
  };
  return (
    <Table
      label={`${about}s`}
      items={items
        .filter((item) => matches(filter, nameOf(item).label, nameOf(item).details))
        .sort((one, other) => rank(one) - rank(other))}
      keyOf={(item) => nameOf(item).subject}
      columns={[{ title: 'Name', kind: 'name', cell: nameCell }, ...columns]}
      empty={items.length > 0 ? 'None matches the filter.' : advice}
    />
  );
}

const SOURCE_COLUMNS: Column<SourceStatus>[] = [
  { title: 'State', cell: (source) => <SourceState source={source} /> },
  { title: 'Last run', cell: (source) => <LastRun source={source} /> },
  { title: 'Last new file', cell: (source) => <LastFile source={source} /> },
  { title: 'Next run', cell: (source) => <NextRun source={source} /> },
  { title: '', cell: (source) => <SourceActions source={source} /> },
];

const FEED_COLUMNS: Column<FeedReport>[] = [
  { title: 'State', cell: (feed) => <FeedState feed={feed} /> },
  {
    title: 'Last version',
    cell: (feed) => (
      <>
        <Time at={lastLoadOf(feed)?.at} />
        <small>{feed.loaded && amount(feed.loaded.records, 'record')}</small>
      </>
    ),
  },
  {
    title: 'What changed',
    cell: (feed) => {
      const last = lastLoadOf(feed);
      return (
        <>
          {last ? <ChangeCounts counts={last} /> : '–'}
          <small>{last?.errors ? amount(last.errors, 'error') : ''}</small>
        </>
      );
    },
  },
  { title: 'Last 30 versions', cell: ({ outcomes }) => <Chart outcomes={outcomes} /> },
  {
    title: '',
    cell: (feed) => {
      const at = lastLoadOf(feed)?.at;
      return (
        at && (
          <>
            <TemporalLink url={feed.url} />
            <a class="button" href={href('version', { feed: feed.name, at })}>
              Changes
            </a>
          </>
        )
      );
    },
  },
];

const FIREHOSE_COLUMNS: Column<FirehoseReport>[] = [
  { title: 'State', cell: (firehose) => <FirehoseState firehose={firehose} /> },
  { title: 'Open window', cell: (firehose) => <Intake {...firehose} /> },
  {
    title: 'Backlog',
    cell: ({ backlog: { files, unsealed_messages, bytes, oldest } }) =>
      oldest ? (
        <>
          {files > 0 ? amount(files, 'file') : amount(unsealed_messages, 'message')}
          <small>
            {formatBytes(bytes)}, due <Time at={oldest} />
          </small>
        </>
      ) : (
        'none'
      ),
  },
  {
    title: 'Last delivered',
    cell: ({ recent: [last] }) => (
      <>
        <Time at={last?.at} />
        <small>
          {last && (last.rows === undefined ? '' : `${amount(last.rows, 'row')}, `) + formatBytes(last.bytes)}
        </small>
      </>
    ),
  },
  {
    title: '',
    cell: (firehose) => (
      <>
        {(firehose.recent.length > 0 || firehose.backlog.files > 0) && <TemporalLink url={firehose.url} />}
        <Flush firehose={firehose} />
        <a class="button" href={href('firehose', { id: firehose.id })}>
          Files
        </a>
      </>
    ),
  },
];

function Intake({ input, window, period }: FirehoseReport) {
  const cell = (text: string, detail?: string, at?: string) => (
    <>
      {text}
      <small>
        {detail} {at && <Time at={at} />}
      </small>
    </>
  );
  if (!input || window.messages > 0)
    return cell(amount(window.messages, 'message'), `every ${period}, closes`, window.end);
  const { runs, files_waiting, last_poll } = input;
  if (!runs) return cell(`${amount(files_waiting, 'shared file')} waiting`, last_poll && 'polled', last_poll);
  const last = runs.last ? `${amount(runs.last.rows, 'row')} in the last run` : 'No run yet';
  return runs.waiting ? cell(last, `waits for ${runs.waiting.for}`) : cell(last, runs.next && 'next', runs.next);
}

/** The three summary tiles at the top of the page. */
function Glance() {
  const { at, problems, sources, feeds, firehoses } = useStatus();
  const isRecent = (time?: string) => time !== undefined && Date.parse(at) - Date.parse(time) < DAY_MS;
  const outcomes = feeds.flatMap((feed) => feed.outcomes.filter((outcome) => isRecent(outcome.at)));
  const changes = outcomes.reduce((sum, { created, updated, deleted }) => sum + created + updated + deleted, 0);
  const backlog = firehoses.reduce((sum, firehose) => sum + firehose.backlog.files, 0);
  const isStalled = problems.some(({ kind }) => ['store_unwritable', 'temporal_down', 'no_worker'].includes(kind));
  const tile = (question: string, about: Problem['about'], total: number, detail: string) => {
    const count = new Set(problems.filter((one) => one.about === about).map(({ subject }) => subject)).size;
    const all = amount(total, about);
    const [tone, answer]: [Tone, string] =
      count > 0
        ? ['bad', `${count} of ${all} ${count === 1 ? 'needs' : 'need'} attention`]
        : total === 0
          ? ['idle', `No ${about}s`]
          : isStalled
            ? ['warn', `${all} at a standstill`]
            : ['good', `${all}, no problems`];
    return (
      <div class={`tile ${tone}`}>
        <small>{question}</small>
        <strong>{answer}</strong>
        <small>{detail}</small>
      </div>
    );
  };
  const fresh = sources.filter((one) => isRecent(one.last_version)).length;
  return (
    <div id="glance">
      {tile('Did every file arrive?', 'source', sources.length, `${number(fresh)} brought new files in the last 24 h`)}
      {tile('What changed?', 'feed', feeds.length, `${amount(changes, 'record')} changed in the last 24 h`)}
      {tile('Is anything stuck on the way out?', 'firehose', firehoses.length, `${amount(backlog, 'file')} waiting`)}
    </div>
  );
}
