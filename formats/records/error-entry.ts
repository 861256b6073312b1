import type { ErrorEntry } from '../../domain/feed/outcome.js';

export const errorEntry = ({ stage, reason, line }: ErrorEntry, recordJson = 'null'): string =>
  `{"stage":"${stage}","reason":${JSON.stringify(reason)},"line":${line ?? null},"record":${recordJson}}`;

/** An `_error` file with one entry. */
export const errorFile = (entry: ErrorEntry): string => `[\n${errorEntry(entry)}\n]\n`;
