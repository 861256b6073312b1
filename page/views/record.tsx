import { useLayoutEffect, useState } from 'preact/hooks';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { textAt } from '../../formats/values/value.js';
import type { RecordChange, RecordLife } from '../../jobs/past/record-reports.js';
import { go, href, useAddress, usePage } from '../address.js';
import { withQuery } from '../api.js';
import { Badge, Time, type Tone } from '../components/labels.js';
import { Card, Empty, Loaded } from '../components/layout.js';
import { Pager } from '../components/navigation.js';
import { RecordsTable, UpdatesTable, type Fields } from '../components/records.js';
import { Value } from '../components/value.js';
import { amount } from '../format.js';
import { useRead } from '../use-read.js';
import './record.css';

type Key = Record<string, string>;

const PAGE_SIZE = 20;
const REFRESH_MS = 15_000;
const CHANGES: Record<RecordChange['change'], [label: string, tone: Tone]> = {
  created: ['Created', 'created'],
  updated: ['Updated', 'updated'],
  deleted: ['Deleted', 'deleted'],
  reloaded: ['Sent again', 'idle'],
  bad_row: ['Bad row', 'warn'],
};
const ABSENCES: Record<Exclude<RecordLife['state'], 'exists'>, string> = {
  deleted: 'This record is deleted.',
  never_loaded: 'No record with this key has been loaded.',
  not_found: 'The history that could be searched has no loaded record with this key.',
};

const recordHref = (feed: string, key: Key): string =>
  href('record', { feed, ...Object.fromEntries(Object.entries(key).map(([name, value]) => [`key.${name}`, value])) });

/** Leads from a record that is shown anywhere to its life. */
export function RecordLink({ feed, keyFields, record }: { feed: string; keyFields: string[]; record: Fields }) {
  const fields = parseRecord(JSON.stringify(record));
  const key = Object.fromEntries(keyFields.map((name) => [name, textAt(fields, name)]));
  return Object.values(key).some(Boolean) ? <a href={recordHref(feed, key)}>History</a> : null;
}

export function RecordSearch({ feed }: { feed: string }) {
  const reading = useRead<{ key: string[] }>(withQuery('history/key', { feed }), { everyMs: REFRESH_MS });
  const { params } = useAddress();
  const key = Object.fromEntries((reading.data?.key ?? []).map((name) => [name, params[`key.${name}`] ?? '']));
  return (
    <>
      <Card title="Find a record">
        <Loaded reading={reading}>{() => <KeyForm feed={feed} asked={key} />}</Loaded>
      </Card>
      {Object.values(key).some(Boolean) && <Life feed={feed} asked={key} />}
    </>
  );
}

function KeyForm({ feed, asked }: { feed: string; asked: Key }) {
  const [typed, setTyped] = useState(asked);
  useLayoutEffect(() => setTyped(asked), [JSON.stringify(asked)]);
  const names = Object.keys(asked);
  return (
    <form role="search" class="record-key" onSubmit={(event) => (event.preventDefault(), go(recordHref(feed, typed)))}>
      {names.map((name) => (
        <label key={name}>
          <small>{name}</small>
          <input
            type="search"
            autocapitalize="off"
            spellcheck={false}
            value={typed[name] ?? ''}
            onInput={({ currentTarget }) => setTyped((earlier) => ({ ...earlier, [name]: currentTarget.value }))}
          />
        </label>
      ))}
      <button class="primary">Search</button>
      <small>{`Give the whole ${names.join(' and ')}, to see when the record was created, changed or deleted.`}</small>
    </form>
  );
}

function Life({ feed, asked }: { feed: string; asked: Key }) {
  const pairs = Object.entries(asked).map(([name, value]) => ['key', `${name}=${value}`]);
  const query = new URLSearchParams([['feed', feed], ...pairs]).toString();
  const reading = useRead<RecordLife>(`history/record?${query}`, { everyMs: REFRESH_MS });
  const [page, keyFields] = [usePage(), Object.keys(asked)];
  return (
    <Card>
      <Loaded reading={reading} waiting="Searching… The first search in a long history takes a while.">
        {(life) => (
          <>
            <Present life={life} keyFields={keyFields} />
            {life.changes.length > 0 && <h2>{`${amount(life.changes.length, 'change')}, newest first`}</h2>}
            <ol class="life">
              {life.changes
                .map((step, number) => <Step key={number} feed={feed} step={step} keyFields={keyFields} />)
                .reverse()
                .slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)}
            </ol>
          </>
        )}
      </Loaded>
      <Pager pageSize={PAGE_SIZE} total={reading.data?.changes.length} />
    </Card>
  );
}

function Present({ life, keyFields }: { life: RecordLife; keyFields: string[] }) {
  const { feed, state, record, whole, notes, similar } = life;
  return (
    <>
      <div class="row">
        <h2>The record now</h2>
        {!whole && <Badge tone="warn">History is incomplete</Badge>}
      </div>
      {state === 'exists' ? (
        <RecordsTable label="The record now" records={[record!]} keyFields={keyFields} />
      ) : (
        <Empty>{ABSENCES[state]}</Empty>
      )}
      {similar.map((key) => (
        <p>
          A similar key is{' '}
          <a class="dotted" href={recordHref(feed, key)}>
            {Object.values(key).map((value) => (
              <Value value={value} />
            ))}
          </a>
          .
        </p>
      ))}
      {notes.map((note) => (
        <p class="toned warn">{note}</p>
      ))}
    </>
  );
}

function Step({ feed, step, keyFields }: { feed: string; step: RecordChange; keyFields: string[] }) {
  const { at, file, replay_of, change, before, after, changed, refused, reason } = step;
  const [label, tone] = CHANGES[change];
  return (
    <li class="stack">
      <div class="row">
        <Badge tone={refused ? 'idle' : tone}>{label}</Badge>
        {refused && <Badge tone="bad">Refused by the target</Badge>}
        <a href={href('version', { feed, at })}>
          <Time at={at} exact />
        </a>
        <span class="quiet">
          {file ?? 'A retry or a reload, with no new file'}
          {replay_of && (
            <>
              , replayed from <Time at={replay_of} exact />
            </>
          )}
        </span>
      </div>
      {reason && <p class={`toned ${refused ? 'bad' : 'warn'}`}>{reason}</p>}
      {change === 'updated' && (
        <UpdatesTable label={label} updates={[{ before: before!, after: after!, changed }]} keyFields={keyFields} />
      )}
      {change !== 'updated' && change !== 'reloaded' && (
        <RecordsTable label={label} records={[after ?? before!]} keyFields={change === 'bad_row' ? [] : keyFields} />
      )}
    </li>
  );
}
