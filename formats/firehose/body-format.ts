export type BodyFormat = 'json' | 'ndjson';

export const NDJSON = 'application/x-ndjson';

/** The media type, without parameters such as `charset`. */
export function mediaTypeOf(contentType: string): string {
  const end = contentType.indexOf(';');
  return (end < 0 ? contentType : contentType.slice(0, end)).trim().toLowerCase();
}

/** Any other type is a file, to be delivered as it is. */
export function formatOf(mediaType: string): BodyFormat | undefined {
  if (mediaType === 'application/json' || mediaType.endsWith('+json')) return 'json';
  return mediaType === NDJSON || mediaType === 'application/ndjson' ? 'ndjson' : undefined;
}
