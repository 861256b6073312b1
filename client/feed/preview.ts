import { mkdtempSync, rmSync, existsSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { ErrorEntry } from '../../domain/outcome.js';
import { counted, printable } from '../../domain/text.js';
import { uniqueRecords } from '../../formats/diff/compare.js';
import { fileChunks } from '../../formats/file-chunks.js';
import { fileLines } from '../../formats/line-cursor.js';
import { readFeedFile } from '../../formats/read-feed.js';
import type { RecordsRead } from '../../formats/read-records.js';
import { runHere } from '../../formats/tasks.js';
import type { VersionSettings } from '../../jobs/sources/feed-schema.js';
import type { InboundPgp } from '../../platform/pgp/schema.js';
import type { ConfigFile } from '../config/load-config-file.js';
import { interruption } from '../interruption.js';
import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed } from '../../domain/layout.js';
import { requireFile } from './require-file.js';

const SHOWN_ERRORS = 20;

/** The options other than `feed` and `config` are settings of a feed, and override the feed's own. */
export type PreviewOptions = { feed?: string; config?: string } & Record<string, string | number | undefined>;

export async function preview(path: string, options: PreviewOptions): Promise<void> {
  await requireFile(path);
  const { settings, pgp } = await previewSettings(options);
  const folder = mkdtempSync(join(tmpdir(), 'quayside-preview-'));
  const signal = interruption();
  try {
    const read = await readAsFeedWould(path, folder, settings, pgp);
    for (const chunk of fileChunks(read.files.records, 1 << 20)) await print(chunk, signal);
    process.stderr.write(`${remarksOn(read).map(printable).join('\n')}\n`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Resolves once the chunk's buffer may be used again. */
function print(chunk: Buffer, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const cancel = () => reject(signal.reason as Error);
    signal.addEventListener('abort', cancel);
    process.stdout.write(chunk, (error) => {
      signal.removeEventListener('abort', cancel);
      if (error) reject(error);
      else resolve();
    });
  });
}

async function readAsFeedWould(path: string, folder: string, settings: VersionSettings, pgp: InboundPgp | undefined) {
  let file = { path, name: basename(path) };
  if (pgp) file = await (await import('../../jobs/feed/decrypted.js')).decrypted(file, folder, pgp);
  const read = await readFeedFile(
    runHere,
    { file, folder, settings, facts: await factsOf(path, settings) },
    interruption(),
  );
  return settings.key?.length ? uniqueRecords(runHere, read, true) : read;
}

/** Only `columns` can ask for them, and a plain preview is quicker without the schemas that this loads. */
async function factsOf(path: string, { columns, match }: VersionSettings & { match?: string }) {
  if (!columns) return undefined;
  const { fileDate } = await import('../../jobs/sources/file-patterns.js');
  const name = basename(path);
  return { name, date: fileDate(match, { name, modifiedMs: statSync(path).mtimeMs }) };
}

function remarksOn({ detected, records, errors, files }: RecordsRead): string[] {
  const found = Object.entries(detected).map(([what, value]) => `${what}: ${value}`);
  const remarks = [found.join(', '), `${counted(records, 'record')}, ${counted(errors, 'error')}`];
  let shown = 0;
  for (const entry of fileLines(files.errors)) {
    if (shown++ === SHOWN_ERRORS) return [...remarks, `and ${errors - SHOWN_ERRORS} more`];
    const { line, reason } = JSON.parse(entry) as ErrorEntry;
    remarks.push(`error: line ${line}: ${reason}`);
  }
  return remarks;
}

async function previewSettings({
  feed,
  config,
  ...options
}: PreviewOptions): Promise<{ settings: VersionSettings; pgp?: InboundPgp }> {
  const declared = feed === undefined ? undefined : await findFeed(feed, config);
  return { settings: { ...declared?.settings, ...(await overridesIn(options)) }, pgp: declared?.source.pgp };
}

/** Prefers quayside.yaml to the stored source, so that a setting can be tried before it is applied. */
async function findFeed(feed: string, config: string | undefined) {
  const [{ DEFAULT_CONFIG_FILE, readConfigFile, configIn }, { requireFeed }] = await Promise.all([
    import('../config/load-config-file.js'),
    import('../../jobs/sources/source-feeds.js'),
  ]);
  if (config || existsSync(DEFAULT_CONFIG_FILE))
    return requireFeed(
      configIn(withoutUnsetLogins(await readConfigFile(config), sourceOfFeed(feed))).sources ?? [],
      feed,
    );
  const [{ withStore }, { getSource }] = await Promise.all([
    import('../with-services.js'),
    import('../../jobs/sources/stored-sources.js'),
  ]);
  return withStore(async ({ vault }) => requireFeed([await getSource(vault, sourceOfFeed(feed))], feed));
}

/** Reading a local file needs no partner, no target and no other source, so their variables need not be set. */
function withoutUnsetLogins(file: ConfigFile, name: string): ConfigFile {
  type Section = Record<string, unknown>;
  const source = (file.value as { sources?: Record<string, Section | undefined> } | null)?.sources?.[name];
  if (file.unset.length === 0 || !source) return file;
  const { pgp, feed, feeds } = source as { pgp?: Section; feed?: Section; feeds?: Record<string, Section> };
  for (const each of [feed, ...Object.values(feeds ?? {})]) delete each?.load;
  const isNeeded = ({ path: [, of, section, ...rest] }: Pick<ConfigFile['unset'][number], 'path'>) =>
    of === name &&
    (section === 'pgp' || (section === 'feed' && rest[0] !== 'load') || (section === 'feeds' && rest[1] !== 'load'));
  const value = { sources: { [name]: { pgp, feed, feeds } } };
  return { ...file, value, unset: file.unset.filter(isNeeded), problems: file.problems.filter(isNeeded) };
}

async function overridesIn(options: Record<string, unknown>): Promise<VersionSettings> {
  if (Object.keys(options).length === 0) return {};
  const { feedSchema } = await import('../../jobs/sources/feed-schema.js');
  const given = Object.entries(options).map(([name, value]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), value]);
  const { data, error } = feedSchema.safeParse(Object.fromEntries(given));
  if (data) return data;
  const problems = error.issues.map(({ path, message }) => `--${String(path[0]).replace('_', '-')}: ${message}`);
  throw new QuaysideError('BadConfiguration', problems.join('\n'));
}
