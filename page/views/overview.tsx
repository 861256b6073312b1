import { lastLoadOf } from '../../domain/outcome.js';
import { formatBytes } from '../../domain/text.js';
import type { FeedReport, FirehoseReport, Problem, SourceStatus } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { ChangeCounts, Chart, Legend } from '../components/chart.js';
import { TemporalLink, Time } from '../components/labels.js';
import { Card, Heading, Table, type Column } from '../components/layout.js';
import { SearchBox, ViewLink } from '../components/navigation.js';
import { amount, number } from '../format.js';
import { labelOf, useStatus } from '../status.js';
import { Flush, RunQuery } from './firehose-actions.js';
import { Glance } from './glance.js';
import { findingsOf, FindingCards, hrefOf } from './problems.js';
import { LastFile, LastRun, NextRun, SOURCE_KINDS, SourceActions } from './source.js';
import { FeedState, FirehoseState, SourceState } from './states.js';
import './overview.css';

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
  const status = useStatus();
  const { sources, feeds, firehoses } = status;
  const filter = useFilter();
  const names = {
    source: sources.map(nameOfSource),
    feed: feeds.map(nameOfFeed),
    firehose: firehoses.map(nameOfFirehose),
  };
  const listed = findingsOf(status).filter(
    ({ about, subject, label, message }) =>
      about === 'system' ||
      matches(filter, label, message, names[about].find((one) => one.subject === subject)?.details ?? ''),
  );
  return (
    <>
      <Heading title="Overview">
        <SearchBox label="Filter by name or path" />
      </Heading>
      <Glance />
      <FindingCards findings={listed.slice(0, MOST_PROBLEMS_SHOWN)} areNamed />
      {listed.length > MOST_PROBLEMS_SHOWN && (
        <small>And {listed.length - MOST_PROBLEMS_SHOWN} more. Filter by name to see their causes.</small>
      )}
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
  const troubled = new Set(findingsOf(useStatus()).flatMap((one) => (one.about === about ? [one.subject] : [])));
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

/** A version that is failing or blocking has no outcome yet, and the last outcome is of the version before it. */
const lastVersionOf = (feed: FeedReport): string | undefined => (feed.failing ?? feed.waiting ?? lastLoadOf(feed))?.at;

function LastChanges({ feed }: { feed: FeedReport }) {
  const { failing, waiting } = feed;
  if (failing?.changes) {
    const { created, updated, deleted } = failing.changes;
    const total = amount(created + updated + deleted, 'change');
    return (
      <>
        <ChangeCounts counts={{ ...failing.changes, failure: failing.failure }} />
        <small>{failing.sent ? `${number(failing.sent)} of ${total} sent` : 'not sent yet'}</small>
      </>
    );
  }
  if (failing ?? waiting) return <>not loaded</>;
  const last = lastLoadOf(feed);
  return (
    <>
      {last ? <ChangeCounts counts={last} /> : '–'}
      <small>{last?.errors ? amount(last.errors, 'error') : ''}</small>
    </>
  );
}

const FEED_COLUMNS: Column<FeedReport>[] = [
  { title: 'State', cell: (feed) => <FeedState feed={feed} /> },
  {
    title: 'Last version',
    cell: (feed) => (
      <>
        <Time at={lastVersionOf(feed)} />
        <small>{feed.loaded && `${amount(feed.loaded.records, 'record')} loaded`}</small>
      </>
    ),
  },
  { title: 'What changed', cell: (feed) => <LastChanges feed={feed} /> },
  { title: 'Last 30 versions', cell: (feed) => <Chart feed={feed} /> },
  {
    title: '',
    cell: (feed) => {
      const at = lastVersionOf(feed);
      return (
        <>
          <TemporalLink url={feed.url} />
          {at && <ViewLink label="Changes" to={href('version', { feed: feed.name, at })} />}
        </>
      );
    },
  },
];

const FIREHOSE_COLUMNS: Column<FirehoseReport>[] = [
  { title: 'State', cell: (firehose) => <FirehoseState firehose={firehose} /> },
  { title: 'Open window', cell: (firehose) => <Intake {...firehose} /> },
  {
    title: 'Backlog',
    cell: ({ backlog: { files, unsealed_messages, bytes, oldest }, set_aside_count: setAside }) =>
      oldest ? (
        <>
          {files > 0 ? amount(files, 'file') : amount(unsealed_messages, 'message')}
          <small>
            {formatBytes(bytes)}, due <Time at={oldest} />
          </small>
        </>
      ) : setAside > 0 ? (
        `${amount(setAside, 'file')} set aside`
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
        <TemporalLink url={firehose.url} />
        <RunQuery firehose={firehose} />
        <Flush firehose={firehose} />
        <ViewLink label="Files" to={href('firehose', { id: firehose.id })} />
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
