import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { metadataSchema, named, tableOf, unsupported, type Table } from '../../formats/parquet/table.js';
import { MAX_FILES, type Query, type SharedFile } from './listing.js';

const fileSchema = z.object({
  id: z.string().min(1).max(1_000),
  url: z.string(),
  size: z.int().min(0),
  partitionValues: z.record(z.string(), z.string().nullable()).nullish(),
  version: z.int().nullish(),
  deletionVector: z.unknown().optional(),
});

const lineSchema = z.object({
  protocol: z.object({ minReaderVersion: z.int() }).nullish(),
  metaData: metadataSchema.nullish(),
  file: fileSchema.nullish(),
  add: fileSchema.nullish(),
  endStreamAction: z.object({ nextPageToken: z.string().nullish(), errorMessage: z.string().nullish() }).nullish(),
});

type ListedFile = z.output<typeof fileSchema>;

/** One reply to a query. A file that a version removed is of no use here, and left out. */
export interface Page {
  tables: { version: number; table: Table }[];
  /** The files of a snapshot query. */
  files: ListedFile[];
  /** The files that a query of changes lists as added. */
  added: ListedFile[];
  hasEnd: boolean;
  nextPageToken?: string;
}

const DELTA_FORMAT = 'the delta response format (for deletion vectors, column mapping or the like)';

/** Beside its files, a reply has lines for those that were removed, and for versions that were not asked for. */
const MOST_LINES = 10 * MAX_FILES;

/** A server may take `endingVersion` as a hint, so later versions are left out here. */
export async function readPage(
  name: string,
  lines: AsyncIterable<string>,
  { startingVersion = 0, endingVersion = Infinity }: Query,
  mostFiles: number,
): Promise<Page> {
  const page: Page = { tables: [], files: [], added: [], hasEnd: false };
  const isLater = ({ version }: { version?: number | null }) => (version ?? startingVersion) > endingVersion;
  let count = 0;
  for await (const line of lines) {
    if (++count > MOST_LINES)
      throw new QuaysideError(
        'Unsupported',
        `A reply about ${name} has more than ${MOST_LINES} lines. Ask the provider to send it in pages.`,
      );
    if (line.trim() === '') continue;
    const { protocol, metaData, file, add, endStreamAction: end } = parseLine(name, line);
    // The first metadata is the table's own, whatever version it names.
    if ((add && isLater(add)) || (metaData && page.tables.length > 0 && isLater(metaData))) continue;
    if (protocol && protocol.minReaderVersion > 1)
      throw unsupported(name, `version ${protocol.minReaderVersion} of the reader protocol`);
    if ((file ?? add)?.deletionVector) throw unsupported(name, 'deletion vectors');
    if (end?.errorMessage)
      throw new QuaysideError(
        'NetworkError',
        `The query of ${name} failed part way: ${end.errorMessage.slice(0, 500)}`,
      );
    if (metaData) page.tables.push({ version: metaData.version ?? 0, table: tableOf(name, metaData) });
    if (file) page.files.push(file);
    if (add) page.added.push(add);
    if (end) Object.assign(page, { hasEnd: true, nextPageToken: end.nextPageToken || undefined });
    if (page.files.length + page.added.length > mostFiles) {
      const advice = 'Narrow it with filter, or ask the provider to compact it.';
      throw new QuaysideError('Unsupported', `The table ${name} lists more files than Quayside can track. ${advice}`);
    }
  }
  return page;
}

/** No message quotes the line, which may hold a signed URL. */
function parseLine(name: string, line: string): z.output<typeof lineSchema> {
  let json: { protocol?: { deltaProtocol?: unknown } } | null;
  try {
    json = JSON.parse(line) as typeof json;
  } catch {
    throw new QuaysideError('NetworkError', `The reply about ${name} is cut short, or is not Delta Sharing's JSON.`);
  }
  if (json?.protocol?.deltaProtocol) throw unsupported(name, DELTA_FORMAT);
  const { data, error } = lineSchema.safeParse(json);
  if (data) return data;
  const { path, message } = error.issues[0]!;
  throw new QuaysideError('Unsupported', `The reply about ${name} breaks the protocol: ${path.join('.')}: ${message}.`);
}

/** Gives each file the schema of the version that added it. */
export function filesOf(pages: Page[]): { table: Table; files: SharedFile[] } {
  const tables = pages.flatMap((page) => page.tables).sort((one, other) => one.version - other.version);
  const listed = pages.flatMap(({ files, added }) => [...files, ...added]);
  listed.sort((one, other) => (one.version ?? 0) - (other.version ?? 0));
  const files = listed.map(({ id, url, size, partitionValues, version }) => {
    const { table } = tables.findLast((known) => known.version <= (version ?? Infinity)) ?? tables[0]!;
    const given = Object.entries(partitionValues ?? {}).map(([name, value]) => ({ name, value }));
    const values = table.partitionColumns.map(({ name }) => [name, named(given, name)?.value || null] as const);
    return { id, url, size, table, partitionValues: new Map(values) };
  });
  return { table: tables.at(-1)!.table, files };
}
