import { partnerAt } from '../../platform/partner-watch.js';
import { timingOf } from '../../platform/schemas/timing.js';
import type { Input, InputConnector } from '../contracts/input.js';
import { CURSOR_RULES, planOf, scheduleEntry, type Cursor, type CursorEntry } from './runs.js';
import { dialectOf, sqlSchema, sqlShape } from './schema.js';
import { hasBound } from './query-text.js';

const steps = () => import('./steps.js');

export const sql: InputConnector<typeof sqlSchema, typeof sqlShape> = {
  schema: sqlSchema,
  shape: sqlShape,
  fileSettings: ['query'],
  inputOf(settings, { schedule }): Input<Cursor, CursorEntry> {
    const { connection_string: url, query } = settings;
    const dialect = dialectOf(url);
    const timing = schedule && timingOf(schedule);
    const partner = partnerAt(url);
    const name = `${dialect === 'postgres' ? 'PostgreSQL' : 'MySQL'} at ${partner.address || 'localhost'}`;
    const settleMs = hasBound(query, dialect, ':to') ? settings.settle : undefined;
    const source = { settings, dialect, name, settleMs, account: ['sql', url] };
    return {
      name,
      partner,
      timing,
      account: source.account,
      cursorFolder: 'runs',
      cursorRules: CURSOR_RULES,
      runs: {
        scheduleEntry: (cursor, isNew) => scheduleEntry(cursor, timing, isNew, Date.now()),
        requestEntry: ({ request }) => ({ type: 'request', atMs: Math.max(Date.now(), (request?.atMs ?? 0) + 1) }),
        reportOn: (cursor, last) => planOf(cursor, last, settleMs, Date.now()),
      },
      findNew: async (poll) => (await steps()).findRun(source, poll),
      sendNew: async (poll) => (await steps()).sendRun(source, poll),
      preview: async (reading, mostRows) => (await steps()).previewRun(source, reading, mostRows),
      check: async (reading) => (await steps()).checkQuery(source, reading),
    };
  },
};
