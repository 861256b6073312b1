import { formatBytes } from '../../domain/text.js';
import type { FileReport } from '../../jobs/firehose/reports.js';
import type { FirehoseReport } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { post } from '../api.js';
import { Action } from '../components/action.js';
import { Badge, TemporalLink, Time, type Tone } from '../components/labels.js';
import { Card, Empty, Facts, Heading, Table } from '../components/layout.js';
import { Tabs } from '../components/navigation.js';
import { amount, number } from '../format.js';
import { labelOf, useFirehose } from '../status.js';
import { Activity } from './activity.js';
import { Flush, RetryDelivery } from './firehose-actions.js';
import { Problems } from './problems.js';
import { FirehoseState } from './states.js';

const FILE_STATES: Record<FileReport['state'], [Tone, string]> = {
  waiting: ['busy', 'Waiting'],
  delivered: ['good', 'Delivered'],
  unconfirmed: ['warn', 'Unconfirmed'],
  set_aside: ['bad', 'Set aside'],
  dismissed: ['idle', 'Dismissed'],
};

export function FirehoseView({ id }: { id: string }) {
  const firehose = useFirehose(id);
  const isActivity = useAddress().params.tab === 'activity';
  if (!firehose) return <Empty>There is no firehose {id}. It may have been deleted.</Empty>;
  const { path, target, totals } = firehose;
  const delivered = `${amount(totals.files, 'file')}, ${amount(totals.rows, 'row')}, ${formatBytes(totals.bytes)}`;
  return (
    <>
      <Heading kind="Firehose" title={labelOf(firehose)} badge={<FirehoseState firehose={firehose} />}>
        <TemporalLink url={firehose.url} />
        <Flush firehose={firehose} />
      </Heading>
      <Problems about="firehose" subject={id} />
      <Card>
        <Facts facts={{ Path: path, Partner: target, 'Delivered so far': delivered, Id: id }} />
      </Card>
      <Tabs
        label="Firehose"
        tabs={[
          { label: 'Files', href: href('firehose', { id }), isCurrent: !isActivity },
          { label: 'Activity', href: href('firehose', { id, tab: 'activity' }), isCurrent: isActivity },
        ]}
      />
      {isActivity ? <Activity firehose={id} /> : <Files firehose={firehose} />}
    </>
  );
}

function Files({ firehose }: { firehose: FirehoseReport }) {
  const { input, set_aside, unconfirmed, recent } = firehose;
  return (
    <Card title="Files">
      <Table
        label="Shared files that were not sent"
        items={[...(input?.held ?? []), ...(input?.set_aside ?? [])]}
        keyOf={({ id }) => id}
        columns={[
          { title: 'Shared file', kind: 'name', cell: ({ id }) => id },
          { title: 'Partition', cell: ({ partition }) => partition },
          { title: 'Why it was not sent', kind: 'name', cell: ({ reason }) => reason },
        ]}
      />
      <Table
        label="Files"
        items={[...set_aside, ...unconfirmed, ...recent]}
        keyOf={(file) => file.number}
        empty="No file has been delivered yet."
        columns={[
          {
            title: 'File',
            kind: 'name',
            cell: ({ path, reason, dropped_fields: dropped }) => (
              <>
                {path}
                <small>{reason ?? (dropped && `no column for ${dropped.join(', ')}`)}</small>
              </>
            ),
          },
          { title: 'No.', kind: 'number', cell: (file) => number(file.number) },
          { title: 'State', cell: ({ state }) => <Badge tone={FILE_STATES[state][0]}>{FILE_STATES[state][1]}</Badge> },
          { title: 'When', cell: ({ at }) => <Time at={at} /> },
          {
            title: 'Size',
            kind: 'number',
            cell: ({ bytes, rows }) => (
              <>
                {formatBytes(bytes)}
                <small>{rows !== undefined && amount(rows, 'row')}</small>
              </>
            ),
          },
          { title: '', cell: (file) => <FileActions firehose={firehose} file={file} /> },
        ]}
      />
    </Card>
  );
}

function FileActions({ firehose, file }: { firehose: FirehoseReport; file: FileReport }) {
  const { path, state } = file;
  const act = (action: string, done: string) => () =>
    post(`configs/${firehose.id}/${action}`, { file: file.number }).then(() => `${path}: ${done}`);
  return (
    <>
      {state === 'set_aside' ? (
        <RetryDelivery firehose={firehose} />
      ) : (
        <Action
          needs="operate"
          label="Resend"
          confirm={`Send ${path} to the partner again?`}
          act={act('resend', 'to be sent again')}
        />
      )}
      {state !== 'delivered' && (
        <Action
          needs="admin"
          label="Dismiss"
          confirm={`Take ${path} off the status without sending it?`}
          act={act('dismiss', 'dismissed')}
        />
      )}
    </>
  );
}
