import { printable } from '../domain/text.js';

export interface JsonOption {
  json?: boolean;
}

/** Writes a command's result to standard output: `result` itself under `--json`, otherwise the lines made of it. */
export function printResult<T>({ json }: JsonOption, result: T, asLines: (result: T) => string[]): void {
  const lines = json ? [JSON.stringify(result, null, 2)] : asLines(result).map(printable);
  if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);
}

/** Writes to standard error what a user should know beside the result. */
export function printNotice(lines: string[]): void {
  if (lines.length > 0) process.stderr.write(`${lines.map(printable).join('\n')}\n`);
}

export function table(header: string[], rows: (string | number | undefined)[][]): string[] {
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widths = header.map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}
