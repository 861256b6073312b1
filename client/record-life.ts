import { nameIn, toJson, type Fields } from '../formats/values/value.js';
import { findRecordLife, lifeAsJson, type ExactLife } from '../jobs/past/record-life.js';
import { printResult, table, type JsonOption } from './output.js';
import { withStore } from './with-services.js';

const VERDICTS: Record<ExactLife['state'], string> = {
  exists: 'The record % exists:',
  deleted: 'The record % is deleted.',
  never_loaded: 'No record with % has been loaded.',
  not_found: 'The history that could be searched has no loaded record with %.',
};

export function recordLife(feed: string, options: JsonOption & { key: string[]; limit?: number }): Promise<void> {
  return withStore(async (services) => {
    const life = await findRecordLife(services, feed, options.key, options.limit);
    if (options.json) process.stdout.write(`${lifeAsJson(life)}\n`);
    else printResult({}, life, linesOf);
  });
}

function linesOf({ key, state, record, changes, more, notes, similar }: ExactLife): string[] {
  const rows = changes.flatMap((step) => {
    const { at, file, replay_of, change, refused, reason } = step;
    const origin = file === null ? '(sent again)' : replay_of ? `${file} (replay of ${replay_of})` : file;
    const what = change.replace('_', ' ') + (refused ? ', refused' : '');
    const [first, ...others] = [...detailsOf(step), ...(reason ? [`because: ${reason}`] : [])];
    return [[at, origin, what, first ?? ''], ...others.map((detail) => ['', '', '', detail])];
  });
  return [
    ...(more ? ['Earlier changes are left out.'] : []),
    ...(rows.length > 0 ? [...table(['VERSION', 'FILE', 'CHANGE', 'RECORD'], rows), ''] : []),
    VERDICTS[state].replace('%', () => keyText(key)) + (record ? ` ${toJson(record)}` : ''),
    ...similar.map((other) => `A similar key is ${keyText(other)}.`),
    ...notes,
  ];
}

function detailsOf({ change, before, after, changed }: ExactLife['changes'][number]): string[] {
  if (change === 'updated') return changed.map((name) => `${name}: ${shown(before!, name)} -> ${shown(after!, name)}`);
  return change === 'reloaded' ? [] : [toJson(after ?? before!)];
}

function shown(record: Fields, name: string): string {
  const value = record.get(nameIn(record, name) ?? name);
  return value === undefined ? '(absent)' : toJson(value);
}

const keyText = (key: Record<string, string>): string =>
  Object.entries(key)
    .map(([name, value]) => `${name}=${/^[^\s"]+$/.test(value) ? value : JSON.stringify(value)}`)
    .join(' ');
