/** Writes Thrift's compact protocol, as far as Parquet's headers and footer need it. No number is negative. */

export interface Thrift {
  type: number;
  bytes: Uint8Array;
}

const [TRUE, FALSE, I32, I64, BINARY, LIST, STRUCT] = [1, 2, 5, 6, 8, 9, 12];
const LONG_LIST = 15;

export function varint(number: number): Buffer {
  const bytes: number[] = [];
  for (; number >= 0x80; number = Math.floor(number / 0x80)) bytes.push((number % 0x80) | 0x80);
  return Buffer.from([...bytes, number]);
}

export const yesOrNo = (value: boolean): Thrift => ({ type: value ? TRUE : FALSE, bytes: Buffer.alloc(0) });
export const i32 = (number: number): Thrift => ({ type: I32, bytes: varint(2 * number) });
export const i64 = (number: number): Thrift => ({ type: I64, bytes: varint(2 * number) });

export const text = (value: string): Thrift => ({
  type: BINARY,
  bytes: Buffer.concat([varint(Buffer.byteLength(value)), Buffer.from(value)]),
});

export function list(items: Thrift[]): Thrift {
  const head = Buffer.from([(Math.min(items.length, LONG_LIST) << 4) | (items[0]?.type ?? STRUCT)]);
  const count = items.length < LONG_LIST ? [] : [varint(items.length)];
  return { type: LIST, bytes: Buffer.concat([head, ...count, ...items.map(({ bytes }) => bytes)]) };
}

/** By the fields' ids, of which each is at most 15 above the one before. */
export function struct(fields: Record<number, Thrift>): Thrift {
  const entries = Object.entries(fields).flatMap(([id, { type, bytes }], index, all) => [
    Buffer.from([((Number(id) - Number(all[index - 1]?.[0] ?? 0)) << 4) | type]),
    bytes,
  ]);
  return { type: STRUCT, bytes: Buffer.concat([...entries, Buffer.alloc(1)]) };
}
