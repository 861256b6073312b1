import { existsSync } from 'node:fs';
import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed } from '../../domain/layout.js';
import type { VersionSettings } from '../../jobs/sources/feed-schema.js';
import type { InboundPgp } from '../../platform/pgp/schema.js';

/** The options other than `feed` and `config` are settings of a feed, and override the feed's own. */
export type PreviewOptions = { feed?: string; config?: string } & Record<string, string | number | undefined>;

export async function previewSettings({
  feed,
  config,
  ...options
}: PreviewOptions): Promise<{ settings: VersionSettings; pgp?: InboundPgp }> {
  const declared = feed === undefined ? undefined : await findFeed(feed, config);
  return { settings: { ...declared?.settings, ...(await overridesIn(options)) }, pgp: declared?.source.pgp };
}

/** In the file, so that a setting can be tried before it is applied. Where there is none, as it was applied. */
async function findFeed(feed: string, config: string | undefined) {
  const [{ DEFAULT_CONFIG_FILE, loadConfigFile }, { requireFeed }] = await Promise.all([
    import('../config/load-config-file.js'),
    import('../../jobs/sources/source-feeds.js'),
  ]);
  if (config || existsSync(DEFAULT_CONFIG_FILE)) return requireFeed(await loadConfigFile(config), feed);
  const [{ withStore }, { getSource }] = await Promise.all([
    import('../with-services.js'),
    import('../../jobs/sources/stored-sources.js'),
  ]);
  return withStore(async ({ vault }) => requireFeed([await getSource(vault, sourceOfFeed(feed))], feed));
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
