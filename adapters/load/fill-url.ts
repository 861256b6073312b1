import { quoted } from '../../domain/feed/names.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { textAt, type Fields } from '../../formats/value.js';

/** Puts a record's values in the place of each `{field}`, or says why they cannot stand there. */
export function fillUrl(template: string, recordJson: string): URL | string {
  let record: Fields | undefined;
  let problem: string | undefined;
  const filled = template.replace(/\{([^{}]+)\}/g, (_, field: string) => {
    const value = textAt((record ??= parseRecord(recordJson)), field);
    // Each of these would address the collection, or what lies above it, instead of one record.
    if (/^\.{0,2}$/.test(value)) problem = `${quoted(field)} is ${quoted(value)}, which cannot stand in a URL`;
    return encodeURIComponent(Buffer.from(value).toString());
  });
  return problem ?? new URL(filled);
}
