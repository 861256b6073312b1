import fc from 'fast-check';
import { DateTime } from 'luxon';
import { withInferredTypes } from '#dist/formats/firehose/infer-types.js';
import { CHUNK_BYTES, writeParts } from '#dist/formats/firehose/write-parts.js';
import { wholeLines } from '#dist/formats/file-chunks.js';
import { rowFormatOf } from '#dist/jobs/firehose/packing.js';
import { deliveryShape } from '#dist/jobs/firehose/schema.js';
import { parseDocument } from '#dist/platform/schemas/parse-document.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

/** Takes the settings under `file` the way of a saved configuration. `limitBytes` allows files below 1 MB. */
export function formatOf({ limitBytes, ...file }) {
  const format = rowFormatOf(parseDocument(deliveryShape.file, { path: 'out', ...file }));
  return { ...format, limitBytes: limitBytes ?? format.limitBytes };
}

const folder = scratchFolder();

/** The files for these lines of JSON. */
export function filesOf(file, columns, lines, { types, ...options } = {}) {
  const format = formatOf(file);
  const chunks = wholeLines([Buffer.from(lines.map((line) => `${line}\n`).join(''))], CHUNK_BYTES);
  async function write(table) {
    const files = [];
    for await (const { content } of writeParts(format, table.columns, table.chunks, { ...options, types: table.types }))
      files.push(Buffer.concat(content));
    return files;
  }
  const table = { columns, types, chunks };
  return format.extension === 'parquet' ? withInferredTypes(format, table, `${folder}/rows`, write) : write(table);
}

/** 3 MB of messages with each kind of value, in changing order. */
export const mixedMessages = () =>
  Array.from({ length: 24_000 }, (_, n) => {
    const text = JSON.stringify(['', '=1+1', 'a;b', 'é "x"\r\n', '-5.00', '\ud800', '😀'][n % 7]);
    const members = [`"id":${n}90071992547409931`, `"text":${text}`, `"price":${n}.50`, `"none":null`];
    members.push(`"deep":{"b":[${n},null],"a":${text}}`, `"at":"2027-01-02T10:00:00Z"`);
    return `{ ${(n % 5 === 0 ? members.slice(1).toReversed() : members).join(', ')} }`;
  });

export const SEED = { seed: 20_270_104, numRuns: 100 };
export const ZONES = ['UTC', 'Europe/Rome', 'America/St_Johns', 'Australia/Lord_Howe'];

/** A decimal, from its digits and how many of them follow the point. */
export function decimalOf(units, scale) {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  return `${units < 0n ? '-' : ''}${scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`}`;
}

/** Whole numbers of every length, and the two extremes. */
export const wholeNumbers = (min, max) =>
  fc.oneof(
    fc.constantFrom(min, max, 0n, -1n),
    fc.tuple(fc.bigInt({ min, max }), fc.nat(String(max).length)).map(([number, cut]) => number / 10n ** BigInt(cut)),
  );
export const int64 = wholeNumbers(-(2n ** 63n), 2n ** 63n - 1n);
export const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
export const orNull = (values) => fc.option(values, { freq: 4 });

/** Often near a change of the clocks in Rome. Each comes with an offset of its own. */
export const instants = fc
  .tuple(
    fc.oneof(
      fc.integer({ min: Date.UTC(1950, 0), max: Date.UTC(2070, 0) }),
      ...[Date.UTC(2027, 2, 28, 1), Date.UTC(2027, 9, 31, 1)].map((ms) => fc.integer({ min: ms - 5e6, max: ms + 5e6 })),
    ),
    fc.constantFrom('UTC', 'UTC+5:30', 'UTC-11'),
  )
  .map(([ms, zone]) => DateTime.fromMillis(ms, { zone }));

/** A line of JSON from values that are JSON already. */
export const lineOf = (values) =>
  `{${Object.entries(values)
    .map(([name, json]) => `${JSON.stringify(name)}:${json ?? null}`)
    .join()}}`;
