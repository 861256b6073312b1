import { pipeline } from 'node:stream/promises';
import { RESULT_KINDS, type ResultKind } from '../../domain/layout.js';
import { counted } from '../../domain/text.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { textAt, textOf, toJson, valueAt, type Fields, type Value } from '../../formats/values/value.js';
import { countsOf, entriesOf, type ResultFiles } from '../../jobs/past/change-pages.js';
import type { DiffChoice } from '../../jobs/past/change-reports.js';
import { DiffFiles } from '../../jobs/past/diff-files.js';
import { requestDiff, type DiffRequest } from '../../jobs/past/diff-request.js';
import { interruption } from '../interruption.js';
import { printNotice, printResult, type JsonOption } from '../output.js';
import { withStore } from '../with-services.js';

const SHOWN = { entries: 10, fields: 8, characters: 60, beforeDifference: 20 };
const TITLES = { created: 'Created', updated: 'Updated', deleted: 'Deleted', error: 'Bad rows' };

export function diff(feed: string, options: DiffChoice<string> & JsonOption): Promise<void> {
  return withStore(async (services) => {
    const request = await requestDiff(services, feed, options);
    const found = await DiffFiles.compute(services, request, interruption());
    try {
      const notes = [...request.facts.notes, ...found.notes];
      if (!options.json) return printResult({}, await describe(request, found.files, notes), (lines) => lines);
      const { errors } = countsOf(found.files);
      printNotice([
        headingOf(request),
        ...notes,
        ...(errors > 0 ? [`${request.to.at} also has ${counted(errors, 'bad row')}.`] : []),
      ]);
      await pipeline(found.whole(), process.stdout, { end: false, signal: interruption() });
    } finally {
      await found.release();
    }
  });
}

const headingOf = ({ feed, from, facts }: DiffRequest): string =>
  `${feed.name}, from ${facts.from ? `${facts.from}${from ? '' : ' (loaded)'}` : 'nothing'} to ${facts.to}`;

async function describe(request: DiffRequest, files: ResultFiles, notes: string[]): Promise<string[]> {
  const { created, updated, deleted, errors } = countsOf(files);
  const lines = [
    headingOf(request),
    `${created} created, ${updated} updated, ${deleted} deleted${errors > 0 ? `, ${counted(errors, 'bad row')}` : ''}`,
    ...notes,
  ];
  for (const kind of RESULT_KINDS) {
    const file = files[kind]!;
    const { entries } = await entriesOf(file, kind, { limit: SHOWN.entries });
    if (entries.length === 0) continue;
    lines.push(
      '',
      `${TITLES[kind]}:`,
      ...entries.map((entry) => `  ${lineFor(kind, parseRecord(entry), request.facts.key)}`),
    );
    const left = file.lines.entries - entries.length;
    if (left > 0) lines.push(`  and ${left} more${kind === 'error' ? '' : ', which --json gives'}`);
  }
  return lines;
}

function lineFor(kind: ResultKind, entry: Fields, key: string[]): string {
  if (kind === 'error') return `line ${textOf(entry.get('line'))}: ${textOf(entry.get('reason'))}`;
  const record = kind === 'updated' ? (entry.get('after') as Fields) : entry;
  const name = key.map((part) => `${part}=${excerpt(textAt(record, part))}`).join(' ');
  const fields =
    kind === 'updated'
      ? (entry.get('changed') as string[]).map((field) => `${field} ${change(entry.get('before'), record, field)}`)
      : [...record].flatMap(([field, value]) => (key.includes(field) ? [] : `${field} ${excerpt(toJson(value))}`));
  const left = fields.length - SHOWN.fields;
  const shown = [...fields.slice(0, SHOWN.fields), ...(left > 0 ? [`and ${counted(left, 'more field')}`] : [])];
  return [name, shown.join(', ')].filter(Boolean).join(': ');
}

/** Long values are cut so that their first difference shows. */
function change(before: Value | undefined, after: Value, field: string): string {
  const [one, other] = [before, after].map((record) => {
    const value = valueAt(record, field);
    return value === undefined ? '(absent)' : toJson(value);
  }) as [string, string];
  let same = 0;
  while (same < one.length && one[same] === other[same]) same++;
  const start = Math.max(one.length, other.length) > SHOWN.characters ? Math.max(0, same - SHOWN.beforeDifference) : 0;
  return `${excerpt(one, start)} -> ${excerpt(other, start)}`;
}

function excerpt(text: string, start = 0): string {
  const end = start + SHOWN.characters;
  return `${start > 0 ? '…' : ''}${text.slice(start, end)}${end < text.length ? '…' : ''}`;
}
