import { isUtf8 } from 'node:buffer';
import { QuaysideError } from '../../domain/failures.js';
import { CLOSE_ARRAY, CLOSE_OBJECT, COMMA, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../ascii.js';
import type { BodyFormat } from './body-format.js';
import { FieldIndex } from './field-index.js';
import { checkColon, checkString, checkValue, expected, JsonSyntaxError, skipWhitespace } from './json-grammar.js';
import { MAX_FIELDS } from './limits.js';

/** A request's messages, checked and untouched. */
export interface Messages {
  json: Buffer;
  count: number;
  longestBytes: number;
  /** Every first-level name, in order of appearance. Absent if there are more than one file can have. */
  fields: string[] | undefined;
}

/** Field names are cached across requests, which mostly repeat them. The cache is cleared when it grows this large. */
const FORGET_NAMES_AFTER_CHARACTERS = 1_000_000;
let index = new FieldIndex();
let learnedCharacters = 0;
let scans = 0;

/** Throws `BadData`, naming the line, unless the body is an object, an array of objects, or lines of objects. */
export function scanMessages(body: Buffer, format: BodyFormat): Messages {
  const json = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? body.subarray(3) : body;
  if (!isUtf8(json)) throw new QuaysideError('BadData', 'The body is not valid UTF-8. Send JSON as UTF-8.');
  const messages: Messages = { json, count: 0, longestBytes: 0, fields: [] };
  scans++;
  try {
    let at = skipWhitespace(json, 0);
    if (format === 'ndjson') while (at < json.length) at = skipWhitespace(json, checkMessage(messages, at));
    else at = skipWhitespace(json, json[at] === OPEN_ARRAY ? checkArray(messages, at) : checkMessage(messages, at));
    if (at < json.length) expected('the end (send one message per line as application/x-ndjson)', at);
    return messages;
  } catch (error) {
    throw error instanceof JsonSyntaxError ? describe(json, format, error) : error;
  } finally {
    if (learnedCharacters > FORGET_NAMES_AFTER_CHARACTERS) [index, learnedCharacters] = [new FieldIndex(), 0];
  }
}

function checkArray(messages: Messages, at: number): number {
  const { json } = messages;
  at = skipWhitespace(json, at + 1);
  if (json[at] === CLOSE_ARRAY) return at + 1;
  for (;;) {
    at = skipWhitespace(json, checkMessage(messages, at));
    if (json[at] === CLOSE_ARRAY) return at + 1;
    if (json[at] !== COMMA) expected('a comma or ]', at);
    at = skipWhitespace(json, at + 1);
  }
}

function checkMessage(messages: Messages, start: number): number {
  const { json } = messages;
  if (json[start] !== OPEN_OBJECT) expected('a message, which is a JSON object', start);
  let at = skipWhitespace(json, start + 1);
  let field = index.start;
  for (let count = 1; json[at] !== CLOSE_OBJECT; count++) {
    if (count > 1) at = json[at] === COMMA ? skipWhitespace(json, at + 1) : expected('a comma or }', at);
    if (json[at] !== QUOTE) expected('a name in double quotes', at);
    if (count > MAX_FIELDS) throw new JsonSyntaxError(at, `a message has more than ${MAX_FIELDS} fields`);
    if (messages.fields) {
      field = index.find(json, at, field, checkString);
      at = index.end;
      if (field.mark !== scans) {
        if (field.mark === 0) learnedCharacters += field.name.length + 50;
        field.mark = scans;
        if (messages.fields.push(field.name) > MAX_FIELDS) messages.fields = undefined;
      }
    } else at = checkString(json, at);
    at = skipWhitespace(json, checkValue(json, checkColon(json, at), 1));
  }
  messages.count++;
  messages.longestBytes = Math.max(messages.longestBytes, at + 1 - start);
  return at + 1;
}

function describe(json: Buffer, format: BodyFormat, { at, message }: JsonSyntaxError): QuaysideError {
  let [line, lineStart] = [1, 0];
  for (let byte = 0; byte < at; byte++) {
    if (json[byte] !== LF) continue;
    line++;
    lineStart = byte + 1;
  }
  const place = at >= json.length ? 'its end' : `line ${line}, byte ${at - lineStart + 1}`;
  const [before, after] = [json.toString('latin1', at - 40, at), json.toString('latin1', at, at + 8)];
  const habit = hintFor(format, before.trimEnd(), after);
  return new QuaysideError('BadData', `The body cannot be read at ${place}: ${message}.${habit ? ` ${habit}.` : ''}`);
}

/** Advice for a common mistake. The body is not quoted, because it may hold secrets. */
function hintFor(format: BodyFormat, before: string, after: string): string | undefined {
  if (/^(NaN|Infinity)/.test(after)) return 'JSON has no NaN or Infinity: send null';
  if (/^(\/[/*]|#)/.test(after)) return 'JSON has no comments';
  if (after.startsWith('```')) return 'Remove the Markdown fence around it';
  if (before.endsWith(',') && /^[\]}]/.test(after)) return 'Remove the comma before it';
  if (format === 'ndjson' && before === '' && after.startsWith('[')) return 'Send an array as application/json';
  return undefined;
}
