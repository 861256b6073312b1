import { formatBytes } from '../../domain/text.js';
import type { InputStatus, RunSummary } from '../../jobs/firehose/reports.js';
import type { FirehoseReport } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { TemporalLink, Time } from '../components/labels.js';
import { Card, Empty, Facts, Heading, Table } from '../components/layout.js';
import { Tabs } from '../components/navigation.js';
import { amount, exactly, number } from '../format.js';
import { labelOf, useFirehose } from '../status.js';
import { Activity } from './activity.js';
import { Flush, RunQuery } from './firehose-actions.js';
import { SentFile, SentFiles } from './firehose-files.js';
import { Problems } from './problems.js';
import { FirehoseState } from './states.js';

export function FirehoseView({ id }: { id: string }) {
  const firehose = useFirehose(id);
  const { tab, file } = useAddress().params;
  if (!firehose) return <Empty>There is no firehose {id}. It may have been deleted.</Empty>;
  if (file) return <SentFile firehose={firehose} file={Number(file)} />;
  const isActivity = tab === 'activity';
  return (
    <>
      <Heading kind="Firehose" title={labelOf(firehose)} badge={<FirehoseState firehose={firehose} />}>
        <TemporalLink url={firehose.url} />
        <Flush firehose={firehose} />
        <RunQuery firehose={firehose} />
      </Heading>
      <Problems about="firehose" subject={id} />
      <Delivery {...firehose} />
      {firehose.input && <Input {...firehose.input} />}
      <Tabs
        label="Firehose"
        tabs={[
          { label: 'Files', href: href('firehose', { id }), isCurrent: !isActivity },
          { label: 'Activity', href: href('firehose', { id, tab: 'activity' }), isCurrent: isActivity },
        ]}
      />
      {isActivity ? <Activity firehose={id} /> : <SentFiles firehose={firehose} />}
    </>
  );
}

function Delivery({ id, name, path, target, period, input, window, backlog, totals, partial_counts }: FirehoseReport) {
  const atLeast = partial_counts ? 'At least ' : '';
  const due = [
    backlog.files > 0 && amount(backlog.files, 'file'),
    backlog.unsealed_messages > 0 && amount(backlog.unsealed_messages, 'message'),
  ].filter(Boolean);
  return (
    <Card id="delivery">
      <Facts
        facts={{
          'Delivers to': (
            <>
              {path}
              <small>{target}</small>
            </>
          ),
          'Open window': (!input || window.messages > 0) && (
            <>
              {atLeast + amount(window.messages, 'message')}
              <small>
                every {period}, closes <Time at={window.end} />
              </small>
            </>
          ),
          Backlog: backlog.oldest ? (
            <>
              {atLeast + due.join(' and ')}
              <small>
                {formatBytes(backlog.bytes)}, due <Time at={backlog.oldest} />
              </small>
            </>
          ) : (
            'None'
          ),
          'Delivered so far': (
            <>
              {amount(totals.files, 'file')}
              <small>{`${amount(totals.rows, 'row')}, ${formatBytes(totals.bytes)}`}</small>
            </>
          ),
          Id: id !== name && <code>{id}</code>,
        }}
      />
    </Card>
  );
}

function Input(input: InputStatus) {
  const { table, runs, held, set_aside: setAside } = input;
  const [skipped, skippedCount] = [[...held, ...setAside], input.held_count + input.set_aside_count];
  const facts = runs
    ? {
        Database: table,
        'Due run': runs.due && (runs.waiting ? `Waits for ${runs.waiting.for}` : 'Not finished yet'),
        'Next run': runs.next ? <Time at={runs.next} /> : 'Only when somebody starts it',
        'Last run': !runs.last && 'None yet',
      }
    : {
        'Shared table': table,
        "Table's version": input.version,
        'Last poll': input.last_poll ? <Time at={input.last_poll} /> : 'None yet',
        'Shared files': `${number(input.files_taken)} taken, ${number(input.files_waiting)} waiting`,
      };
  return (
    <Card id="input" title={runs ? 'Query' : 'Input'}>
      <div class="stack">
        <Facts facts={facts} />
        {runs && <Runs runs={runs.recent} />}
        <Table
          label="Shared files that were not sent"
          items={skipped}
          keyOf={({ id }) => id}
          columns={[
            { title: 'Shared file', kind: 'name', cell: ({ id }) => id },
            { title: 'Partition', cell: ({ partition }) => partition },
            { title: 'Why it was not sent', kind: 'name', cell: ({ reason }) => reason },
          ]}
        />
        {skippedCount > skipped.length && (
          <small>{`${number(skipped.length)} of ${number(skippedCount)} are shown.`}</small>
        )}
      </div>
    </Card>
  );
}

const Runs = ({ runs }: { runs: RunSummary[] }) => (
  <Table
    label="Latest runs"
    items={runs}
    keyOf={(run) => run.number}
    columns={[
      { title: 'Latest runs', cell: (run) => `Run ${run.number}, ${run.manual ? 'asked for' : 'scheduled'}` },
      { title: 'When', cell: ({ time }) => <Time at={time} exact /> },
      {
        title: 'Covers',
        cell: ({ from, to }) => (to ? `${from ? exactly(from) : 'The beginning'} to ${exactly(to)}` : 'All rows'),
      },
      { title: 'Rows', kind: 'number', cell: ({ rows }) => number(rows) },
      { title: 'Files', kind: 'number', cell: ({ files }) => number(files) },
    ]}
  />
);
