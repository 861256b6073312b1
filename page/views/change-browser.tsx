import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { ResultKind } from '../../domain/layout.js';
import type { ErrorEntry } from '../../domain/outcome.js';
import type { Changes } from '../../jobs/past/change-reports.js';
import { hrefWith, useAddress, usePage } from '../address.js';
import { withQuery, type Query } from '../api.js';
import { Empty, Loaded } from '../components/layout.js';
import { Pager, SearchBox, Tabs } from '../components/navigation.js';
import { RecordsTable, UpdatesTable, type Fields, type Update } from '../components/records.js';
import { number } from '../format.js';
import { useRead, type Reading } from '../use-read.js';
import { RecordLink } from './record.js';
import './changes.css';

const PAGE_SIZE = 50;
const TITLES = { updated: 'Updated', created: 'Created', deleted: 'Deleted', error: 'Errors' };
const USUAL_ORDER: ResultKind[] = ['updated', 'created', 'deleted', 'error'];

/** A route that answers with `Changes`, and what it is asked about. */
interface Source {
  route: 'history/changes' | 'history/diff';
  query: Query & { feed: string };
}

interface BrowserProps extends Source {
  /** Any page of the changes, for their totals and their key. */
  summary: Changes;
  /** The kind that opens first, if it has entries. */
  prefers?: ResultKind;
  download: (kind: ResultKind) => ComponentChildren;
}

export const useSummary = <Reply extends Changes>({ route, query }: Source, everyMs?: number): Reading<Reply> =>
  useRead<Reply>(withQuery(route, { ...query, kind: 'error', limit: 1 }), { everyMs });

const usePageOf = ({ route, query }: Source, choice: Query | undefined) =>
  useRead<Changes>(choice && withQuery(route, { ...query, limit: PAGE_SIZE, ...choice }), { once: true });

/** Pages and searches the changes of a version or of a diff. Its pages are read again when the totals change. */
export function ChangeBrowser(props: BrowserProps) {
  const totals = USUAL_ORDER.map((kind) => props.summary[kind].total);
  return totals.some(Boolean) ? <Browser key={totals.join()} {...props} /> : <Empty>No record changed.</Empty>;
}

function Browser({ summary, prefers, download, ...source }: BrowserProps) {
  const { q: search, kind: asked } = useAddress().params;
  const offset = (usePage() - 1) * PAGE_SIZE;
  const matches = usePageOf(source, search ? { search } : undefined);
  const kinds = USUAL_ORDER.filter((one) => summary[one].total > 0);
  const filled = kinds.filter((one) => matches.data?.[one].entries.length !== 0);
  const kind = kinds.find((one) => one === asked) ?? filled.find((one) => one === prefers) ?? filled[0] ?? kinds[0]!;
  const isFirstOfSearch = Boolean(search) && offset === 0;
  const own = usePageOf(source, isFirstOfSearch ? undefined : { kind, search, offset });
  const reading = isFirstOfSearch ? matches : own;

  const labelOf = (one: ResultKind) => {
    const found = matches.data?.[one];
    const share = found ? `${found.entries.length}${found.more ? '+' : ''} of ` : '';
    return `${TITLES[one]} ${share}${number(summary[one].total)}`;
  };
  const tabs = kinds.map((one) => ({
    label: labelOf(one),
    href: hrefWith({ kind: one, page: undefined }),
    isCurrent: one === kind,
  }));
  return (
    <>
      <div class="row">
        <SearchBox label="Search the changes" resets={['page', 'kind']} />
        <div class="actions">
          {search && <small>The download is not narrowed by the search.</small>}
          {download(kind)}
        </div>
      </div>
      <Tabs label="Kinds of change" tabs={tabs} />
      <Pager
        pageSize={PAGE_SIZE}
        {...(search ? { hasMore: reading.data?.[kind].more } : { total: summary[kind].total })}
      />
      <Entries
        key={[kind, search, offset].join()}
        {...{ source, reading, kind, search, offset }}
        end={offset + PAGE_SIZE}
      />
    </>
  );
}

interface Span {
  source: Source;
  kind: ResultKind;
  search: string | undefined;
  offset: number;
  end: number;
}

/** A reply holds fewer entries than a page if they are very large. The rest of the page then follows on request. */
function Entries({ reading, ...span }: Span & { reading: Reading<Changes> }) {
  const { kind, search, offset, end } = span;
  const [isContinued, setContinued] = useState(false);
  return (
    <Loaded reading={reading} waiting={search ? 'Searching…' : undefined}>
      {({ key, [kind]: { entries, more } }) => {
        if (entries.length === 0)
          return <Empty>{search && offset === 0 ? nothingFound(search) : 'This page is empty.'}</Empty>;
        const next = offset + entries.length;
        const rest = isContinued ? (
          <RestOfPage {...span} offset={next} />
        ) : (
          <button type="button" onClick={() => setContinued(true)}>
            These records are large. Show more of this page
          </button>
        );
        return (
          <>
            <EntryTable feed={span.source.query.feed} kind={kind} entries={entries} keyFields={key} />
            {more && next < end && rest}
          </>
        );
      }}
    </Loaded>
  );
}

function nothingFound(search: string): string {
  const shorter = /^-?\d+\.\d*0$/.test(search) && search.replace(/\.?0+$/, '');
  return `No value here contains “${search}”.${shorter ? ` In a column of numbers, it is written ${shorter}.` : ''}`;
}

function RestOfPage(span: Span) {
  const { source, kind, search, offset, end } = span;
  return <Entries {...span} reading={usePageOf(source, { kind, search, offset, limit: end - offset })} />;
}

interface TableProps {
  feed: string;
  kind: ResultKind;
  entries: Fields[];
  keyFields: string[];
}

function EntryTable({ feed, kind, entries, keyFields }: TableProps) {
  const label = TITLES[kind];
  const linkTo = (record: Fields) => <RecordLink feed={feed} keyFields={keyFields} record={record} />;
  if (kind === 'updated') {
    const updates = entries as unknown as Update[];
    const beside = (index: number) => linkTo(updates[index]!.after);
    return <UpdatesTable label={label} updates={updates} keyFields={keyFields} beside={beside} />;
  }
  if (kind !== 'error') {
    const links = keyFields.length > 0 ? [{ title: 'Record', cell: (index: number) => linkTo(entries[index]!) }] : [];
    return <RecordsTable label={label} records={entries} keyFields={keyFields} extra={links} />;
  }
  const errors = entries as unknown as (ErrorEntry & { record: unknown })[];
  const records = errors.map(({ record }) => fieldsOf(record));
  const hasKey = records.some((record) => Object.keys(record).length > 0);
  const extra = [
    { title: 'Line', cell: (index: number) => errors[index]!.line ?? '–' },
    { title: 'Reason', cell: (index: number) => <p class="reason">{errors[index]!.reason}</p> },
  ];
  return <RecordsTable label={label} records={records} keyFields={hasKey ? keyFields : []} extra={extra} />;
}

/** A bad row may be only its cells or its text, and an error of the whole file has no record. */
function fieldsOf(record: unknown): Fields {
  if (record === null || record === undefined) return {};
  return Object.getPrototypeOf(record) === Object.prototype ? (record as Fields) : { 'as received': record };
}
