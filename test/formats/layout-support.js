import { CHUNK_BYTES, writeParts } from '#dist/formats/firehose/write-parts.js';
import { wholeLines } from '#dist/formats/file-chunks.js';
import { rowFormatOf } from '#dist/jobs/firehose/packing.js';
import { deliveryShape } from '#dist/jobs/firehose/schema.js';
import { parseDocument } from '#dist/platform/schemas/parse-document.js';

/** Takes the settings under `file` the way of a saved configuration. `limitBytes` allows files below 1 MB. */
export function formatOf({ limitBytes, ...file }) {
  const format = rowFormatOf(parseDocument(deliveryShape.file, { path: 'out', ...file }));
  return { ...format, limitBytes: limitBytes ?? format.limitBytes };
}

/** The files for these lines of JSON. */
export async function filesOf(file, fields, lines, options) {
  const files = [];
  const chunks = wholeLines([Buffer.from(lines.map((line) => `${line}\n`).join(''))], CHUNK_BYTES);
  for await (const { content } of writeParts(formatOf(file), fields, chunks, options))
    files.push(Buffer.concat(content));
  return files;
}

/** 3 MB of messages with each kind of value, in changing order. */
export const mixedMessages = () =>
  Array.from({ length: 24_000 }, (_, n) => {
    const text = JSON.stringify(['', '=1+1', 'a;b', 'é "x"\r\n', '-5.00', '\ud800', '😀'][n % 7]);
    const members = [`"id":${n}90071992547409931`, `"text":${text}`, `"price":${n}.50`, `"none":null`];
    members.push(`"deep":{"b":[${n},null],"a":${text}}`, `"at":"2027-01-02T10:00:00Z"`);
    return `{ ${(n % 5 === 0 ? members.slice(1).toReversed() : members).join(', ')} }`;
  });
