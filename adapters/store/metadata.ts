import type { IncomingHttpHeaders } from 'node:http';

/** Any text; names are lower case. */
export type Metadata = Record<string, string>;

const PREFIX = 'x-amz-meta-';

export function headersFor(key: string, metadata: Metadata = {}): Record<string, string> {
  const headers: Record<string, string> = {
    'content-type': key.endsWith('.json') ? 'application/json' : 'application/octet-stream',
  };
  for (const [name, value] of Object.entries(metadata)) headers[PREFIX + name] = encodeURIComponent(value);
  return headers;
}

export function metadataIn(headers: IncomingHttpHeaders): Metadata {
  return Object.fromEntries(
    Object.entries(headers)
      .filter(([name]) => name.startsWith(PREFIX))
      .map(([name, value]) => [name.slice(PREFIX.length), decodeURIComponent(String(value))]),
  );
}
