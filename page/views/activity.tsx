import type { EventPage } from '../../jobs/events/read-events.js';
import { useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { Time } from '../components/labels.js';
import { Card, Heading, Loaded, Table } from '../components/layout.js';
import { OlderPager } from '../components/navigation.js';
import { useRead } from '../use-read.js';

export const ActivityView = () => (
  <>
    <Heading title="Activity" />
    <Activity />
  </>
);

/** The event log, newest first: all of it, or that of one source, feed or firehose. */
export function Activity({ source, feed, firehose }: { source?: string; feed?: string; firehose?: string }) {
  const { before } = useAddress().params;
  const reading = useRead<EventPage>(withQuery('events', { subject: source ?? feed ?? firehose, before, limit: 50 }));
  return (
    <Card>
      <Loaded reading={reading}>
        {({ events }) => (
          <Table
            label="Activity"
            items={events.toReversed()}
            keyOf={({ id }) => id}
            empty="Nothing has happened yet."
            columns={[
              { title: 'What', kind: 'name', cell: ({ type, subject }) => `${type} ${subject}` },
              { title: 'Who', cell: ({ by }) => by },
              { title: 'When', cell: ({ time }) => <Time at={time} exact /> },
            ]}
          />
        )}
      </Loaded>
      <OlderPager older={reading.data?.more ? reading.data.before : undefined} />
    </Card>
  );
}
