import { EVENT_TYPES } from '../../domain/events.js';
import type { EventPage } from '../../jobs/events/read-events.js';
import { useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { Time } from '../components/labels.js';
import { Card, Empty, Heading, Loaded } from '../components/layout.js';
import { Choice, DayBox, OlderPager } from '../components/navigation.js';
import { whoIs } from '../format.js';
import { labelOf, useStatus } from '../status.js';
import { useRead } from '../use-read.js';
import { EventSentence, toneOf } from './event-sentence.js';
import './activity.css';

const PAGE_SIZE = 50;

const GROUPS: Record<string, { label: string; types: string[] }> = {
  received: { label: 'Files received', types: ['file.received'] },
  loaded: { label: 'Versions loaded', types: ['version.loaded'] },
  delivered: { label: 'Files delivered', types: ['file.delivered'] },
  problems: { label: 'Problems', types: ['problem.*', 'version.held', 'version.failed'] },
  actions: { label: 'What people did', types: EVENT_TYPES.filter((type) => !/^(file|version|problem)\./.test(type)) },
};

interface Scope {
  source?: string;
  feed?: string;
  firehose?: string;
}

export const ActivityView = () => (
  <>
    <Heading title="Activity" />
    <Activity />
  </>
);

/** The event log, newest first: all of it, or that of one source with its feeds, of one feed, or of one firehose. */
export function Activity({ source, feed, firehose }: Scope) {
  const { show, about, by, until, before } = useAddress().params;
  const status = useStatus();
  const own = source ?? feed ?? firehose;
  const subject = own ?? about;
  const reading = useRead<EventPage>(
    withQuery('events', {
      subject: subject && (feed || firehose ? subject : [subject, `${subject}/*`]),
      type: GROUPS[show ?? '']?.types,
      by,
      until: until && `${until}T23:59:59Z`,
      before,
      limit: PAGE_SIZE,
    }),
  );
  const names = new Set([...status.sources, ...status.feeds].map(({ name }) => name).sort());
  const subjects = [...names].map((name): [string, string] => [name, name]);
  for (const one of status.firehoses) subjects.push([one.id, labelOf(one)]);
  // One busy pull fills many pages, so the people come from a reading of their own.
  const deeds = useRead<EventPage>(withQuery('events', { type: GROUPS.actions!.types, limit: 1_000 }), {
    everyMs: 60_000,
  });
  const known = [reading, deeds].flatMap(({ data }) => data?.events.map((event) => event.by) ?? []);
  const people = new Set([...(by ? [by] : []), ...known].sort());
  const isFiltered = Boolean(show ?? about ?? by ?? until);
  return (
    <Card>
      <div class="row filters">
        <Choice
          label="What happened"
          options={[
            ['', 'Everything'],
            ...Object.entries(GROUPS).map(([name, { label }]): [string, string] => [name, label]),
          ]}
        />
        {!own && <Choice label="To what" name="about" options={[['', 'Any source, feed or firehose'], ...subjects]} />}
        <Choice
          label="By whom"
          name="by"
          options={[['', 'By anyone'], ...[...people].map((one): [string, string] => [one, whoIs(one)])]}
        />
        <DayBox label="Up to" name="until" />
      </div>
      <Loaded reading={reading}>
        {({ events, more }) =>
          events.length === 0 ? (
            <Empty>
              {more
                ? 'Nothing matches in this part of the log. Press Older to look further back.'
                : isFiltered || before
                  ? 'Nothing matches. The log goes back one year.'
                  : 'Nothing has happened yet.'}
            </Empty>
          ) : (
            <ol class="activity" aria-label="Activity">
              {events.toReversed().map((event) => (
                <li key={event.id} class={toneOf(event)}>
                  <p>
                    <EventSentence event={event} />
                  </p>
                  <Time at={event.time} exact />
                </li>
              ))}
            </ol>
          )
        }
      </Loaded>
      <OlderPager older={reading.data?.more ? reading.data.before : undefined} />
    </Card>
  );
}
