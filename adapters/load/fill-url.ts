import { unescape } from 'node:querystring';
import { quoted } from '../../domain/feed/names.js';
import { hideSecret } from '../../domain/redaction.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { textAt, type Fields } from '../../formats/value.js';

const LONGEST_SHOWN_PARAMETER = 15;

/** Puts a record's values in the place of each `{field}`, or says why they cannot stand there. */
export function fillUrl(template: string, recordJson: string): { url: URL; authorization?: string } | string {
  let record: Fields | undefined;
  let problem: string | undefined;
  const filled = template.replace(/\{([^{}]+)\}/g, (_, field: string) => {
    const value = textAt((record ??= parseRecord(recordJson)), field);
    // Each of these would address the collection, or what lies above it, instead of one record.
    if (/^\.{0,2}$/.test(value)) problem = `${quoted(field)} is ${quoted(value)}, which cannot stand in a URL`;
    return encodeURIComponent(Buffer.from(value).toString());
  });
  if (problem) return problem;
  const url = new URL(filled);
  if (!url.username) return { url };
  return {
    url,
    authorization: `Basic ${Buffer.from(`${unescape(url.username)}:${unescape(url.password)}`).toString('base64')}`,
  };
}

/** The vault hides a URL as a whole. A server or a driver may echo just its password, or a token in its query. */
export function hideSecretsInUrl(text: string): void {
  const password = /^[^/]*\/\/[^:/]*:([^/]*)@/.exec(text)?.[1] ?? '';
  const parameters = [...text.matchAll(/[?&]([^=&]*)=([^&{}]+)/g)]
    .filter(
      ([, name = '', value = '']) => /pass|token|key|secret/i.test(name) || value.length > LONGEST_SHOWN_PARAMETER,
    )
    .map(([, , value = '']) => value);
  for (const secret of [password, ...parameters]) [secret, unescape(secret)].forEach(hideSecret);
}
