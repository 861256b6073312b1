import { foldName } from '../../domain/text.js';
import { fileOfKey } from '../../formats/diff/change.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { TableLook } from '../contracts/target.js';
import type { TableColumn } from './match-columns.js';
import { ORIGIN_NAMES, type Table } from './table.js';

// Under `append`, the columns that tell which file a row came from, so that a file's rows can be removed again.

const settingsOf = ({ field }: TableColumn, { columns = {} }: ReadSettings) =>
  Object.entries(columns).find(([name]) => foldName(name) === foldName(field))?.[1];

/** The columns whose values all the rows of one file share, and no other row has. The first holds the file's name. */
export function originOf({ columns, origin }: Table, settings: ReadSettings): TableColumn[] {
  const [feed, file] = ORIGIN_NAMES.map((name) => origin.find(({ field }) => field === name));
  const named = file ?? columns.find((column) => settingsOf(column, settings)?.from === '$file.name');
  if (!named) return [];
  return [named, ...(feed ? [feed] : columns.filter((column) => settingsOf(column, settings)?.value))];
}

export function tracingOf(table: Table, settings: ReadSettings): TableLook['traces'] {
  const origin = originOf(table, settings);
  if (table.isOurs || origin.some(({ field }) => field === '_feed')) return 'feed';
  return origin.length > 0 ? 'file' : undefined;
}

/** The table with all the columns that a load fills, and with `keys` as those that find a row. */
export function findingRowsBy(table: Table, keys: TableColumn[]): Table {
  const others = [...table.columns, ...table.origin].filter((column) => !keys.includes(column));
  const marked = (columns: TableColumn[], isKey: boolean) => columns.map((column) => ({ ...column, isKey }));
  return { ...table, columns: [...marked([...new Set(keys)], true), ...marked(others, false)] };
}

/** Gives a function that puts the feed and the file into a record's cells. `key` is the change's. */
export function originFiller(
  table: Table,
  settings: ReadSettings,
  feed: string,
): (cells: string[], key: string) => string[] {
  const placeOf = (name: string | undefined) => table.columns.findIndex((column) => column.name === name);
  const [feedAt, fileAt] = ORIGIN_NAMES.map((name) => placeOf(table.origin.find(({ field }) => field === name)?.name));
  const namedAt = table.columns.findIndex(
    (column) => column.isKey && settingsOf(column, settings)?.from === '$file.name',
  );
  const feedCell = JSON.stringify(feed);
  return (cells, key) => {
    if (feedAt! in cells) cells[feedAt!] = feedCell;
    if (fileAt! in cells) cells[fileAt!] = fileOfKey(key);
    // The record was read before the feed had that column.
    if (cells[namedAt] === '""') cells[namedAt] = fileOfKey(key);
    return cells;
  };
}
