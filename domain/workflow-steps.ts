import { counted, printable } from './text.js';

/** A failure as a workflow's history may hold it. Its message never quotes a row. */
export interface StepFailure {
  type: string;
  message: string;
}

/** Temporal refuses a summary of more than 400 bytes. */
const LONGEST_LABEL_BYTES = 300;
const LONGEST_NAME = 80;

/** A text as a summary in the Temporal UI. */
export function asLabel(text: string): string {
  const encoder = new TextEncoder();
  let [label, bytes] = ['', 0];
  for (const character of printable(text)) {
    bytes += encoder.encode(JSON.stringify(character).slice(1, -1)).length;
    if (bytes > LONGEST_LABEL_BYTES) return `${label}…`;
    label += character;
  }
  return label;
}

/** The Temporal UI reads details as Markdown, and partners choose the names of files. */
export const asDetails = (text: string): string => printable(text).replace(/[\\`*_[\]<>~&]/g, '\\$&');

/** Keeps the end, which tells one file from the next, and leaves room in a label for the rest. */
export const shortName = (name: string): string =>
  name.length > LONGEST_NAME ? `…${name.slice(-LONGEST_NAME)}` : name;

/** `a.csv`, or `a.csv and 2 more files`. */
export function namedFiles({ count, paths: [first = ''] }: SomeFiles): string {
  return shortName(first) + (count > 1 ? ` and ${counted(count - 1, 'more file')}` : '');
}

/** A number of files, and the paths of a few of them. */
export interface SomeFiles {
  count: number;
  paths: string[];
}

export const MOST_PATHS = 20;

/** For a failure whose own message may quote a row. */
export const withoutRows = (what: string, { type }: StepFailure): StepFailure => ({
  type,
  message: `${what}: ${type}. The cause may quote a record, so it is only in \`quayside status\` and on the status page.`,
});
