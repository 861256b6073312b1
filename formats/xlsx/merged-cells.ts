import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { fileChunks } from '../file-chunks.js';
import { LIMITS, unreadable } from '../limits.js';
import { isBlankFrom, type RowSource } from '../table/row.js';
import { columnOf, type SheetRow } from './sheet-rows.js';

export interface Merge {
  column: number;
  firstLine: number;
  lastLine: number;
}

const MERGE = /<(?:\w+:)?mergeCell\s[^<>]*?ref\s*=\s*["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)["']/g;
const TAIL_BYTES = 1 << 16;

/**
 * Gives the value of a cell that is merged over several rows to each of them. Merges that start in the header or above
 * it are layout, and so is a merge's width: the value stays in its first column.
 */
export function withMergedCells(rows: RowSource<SheetRow>, all: Merge[], headerLine: number): RowSource {
  const merges = all.filter(({ firstLine }) => firstLine > headerLine);
  if (merges.length === 0) return rows;
  merges.sort((a, b) => a.firstLine - b.firstLine);
  return (onRow) => {
    const open = new Map<number, { lastLine: number; source: SheetRow }>();
    let next = 0;
    rows((row) => {
      // A row with nothing of its own only makes the one above it taller.
      const isOwnRow = !isBlankFrom(row, 0);
      for (const [column, { lastLine, source }] of open) {
        if (lastLine < row.line) open.delete(column);
        else if (isOwnRow) row.takeCell(column, source);
      }
      for (let merge; (merge = merges[next]) && merge.firstLine <= row.line; next++)
        if (merge.firstLine === row.line) open.set(merge.column, { lastLine: merge.lastLine, source: row });
      return onRow(row);
    });
  };
}

/** They are listed after all the rows, so a look at the sheet's end spares most sheets a second pass. */
export function tallMergesIn(path: string): Merge[] {
  const tail = tailOf(path);
  if (tail.includes('sheetData>') && !tail.includes('mergeCell')) return [];
  const merges: Merge[] = [];
  for (const chunk of fileChunks(path, undefined, (bytes) => Math.max(0, bytes.lastIndexOf('<')))) {
    if (!chunk.includes('mergeCell')) continue;
    for (const [, letters, first, last] of chunk.toString('latin1').matchAll(MERGE)) {
      const merge = { column: columnOf(letters!), firstLine: Number(first), lastLine: Number(last) };
      if (merge.lastLine > merge.firstLine && merge.column < LIMITS.columns) merges.push(merge);
    }
    if (merges.length > LIMITS.mergedCells)
      throw unreadable(
        `it has more than ${LIMITS.mergedCells} merged cells, which is the limit. Ask the partner to send it as CSV.`,
      );
  }
  return merges;
}

function tailOf(path: string): Buffer {
  const tail = Buffer.alloc(TAIL_BYTES);
  const file = openSync(path, 'r');
  try {
    return tail.subarray(0, readSync(file, tail, { position: Math.max(0, statSync(path).size - TAIL_BYTES) }));
  } finally {
    closeSync(file);
  }
}
