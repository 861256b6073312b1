/**
 * A segment is what one write of the intake stores: the length of a header, the header as JSON, then the requests'
 * bodies as they came. Segments laid end to end can be read the same way.
 */

export interface Idempotency {
  key: string;
  lifeMs: number;
}

/** One accepted request. */
export interface Accepted {
  body: Buffer;
  /** The number of messages. A document counts as one. */
  count: number;
  /** The messages' first-level names, unless there are too many. */
  fields?: string[];
  filePath?: string;
  /** For a document that came with no `filePath`. */
  ownName?: string;
  idempotency?: Idempotency;
}

interface Header {
  acceptedMs: number;
  fieldLists: string[][];
  requests: (Omit<Accepted, 'body' | 'fields'> & { bytes: number; fieldList?: number })[];
}

const LENGTH_BYTES = 4;

/** In pieces, so that large bodies are not copied. */
export function encodeSegment(accepted: Accepted[], acceptedMs: number): Buffer[] {
  const header: Header = { acceptedMs, fieldLists: [], requests: [] };
  for (const { body, count, fields, filePath, ownName, idempotency } of accepted) {
    if (fields && !isSameList(fields, header.fieldLists.at(-1))) header.fieldLists.push(fields);
    const fieldList = fields && header.fieldLists.length - 1;
    const last = header.requests.at(-1);
    // Requests with the same fields and path are merged, so many single messages cost no more than one batch.
    if (
      fields &&
      last &&
      last.fieldList === fieldList &&
      last.filePath === filePath &&
      !last.idempotency &&
      !idempotency
    ) {
      last.bytes += body.length;
      last.count += count;
    } else header.requests.push({ bytes: body.length, count, fieldList, filePath, ownName, idempotency });
  }
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(text.length);
  return [Buffer.concat([length, text]), ...accepted.map(({ body }) => body)];
}

export function* decodeSegments(bytes: Buffer): Generator<Accepted & { acceptedMs: number }> {
  for (let at = 0; at < bytes.length;) {
    const headerStart = at + LENGTH_BYTES;
    at = headerStart + bytes.readUInt32BE(at);
    const { acceptedMs, fieldLists, requests } = JSON.parse(bytes.toString('utf8', headerStart, at)) as Header;
    for (const { bytes: length, count, fieldList, filePath, ownName, idempotency } of requests) {
      const fields = fieldList === undefined ? undefined : fieldLists[fieldList];
      yield { body: bytes.subarray(at, (at += length)), count, fields, filePath, ownName, idempotency, acceptedMs };
    }
  }
}

export const isSameList = (names: string[], others: string[] | undefined): boolean =>
  names.length === others?.length && names.every((name, index) => name === others[index]);
