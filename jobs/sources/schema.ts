import { z } from 'zod';
import type { PlaceConnector, SourcePlace } from '../../connectors/contracts/place.js';
import { PLACES } from '../../connectors/registry.js';
import type { RetryPolicy } from '../../domain/backoff.js';
import { QuaysideError } from '../../domain/failures.js';
import { inboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { hideSecretsIn } from '../../platform/schemas/secrets.js';
import { scheduleSchemaOf } from '../../platform/schemas/timing.js';
import { feedSchema } from './feed-schema.js';
import { forwardSchema } from './forward-rules.js';
import { checkNeeds } from './needs.js';

export type PlaceKind = keyof typeof PLACES;
export const PLACE_KINDS = Object.keys(PLACES) as PlaceKind[];
const CONNECTORS: Record<PlaceKind, PlaceConnector> = PLACES;

type Intersection<Union> = (Union extends unknown ? (one: Union) => void : never) extends (all: infer All) => void
  ? All
  : never;

const placesShape = Object.assign(
  {},
  ...Object.values(CONNECTORS).map(({ sourceShape }) => sourceShape),
) as Intersection<(typeof PLACES)[PlaceKind]['sourceShape']>;

const retrySchema = z.strictObject({
  attempts: z
    .int()
    .min(1)
    .max(1_000)
    .default(5)
    .describe('Quayside makes at most this many attempts, including the first.'),
  base_delay: durationMs
    .prefault('5s')
    .describe(
      'Quayside waits this long before the second attempt. Each further wait is twice as long as the one ' + 'before.',
    ),
  max_delay: durationMs.prefault('60s').describe('No wait between two attempts is longer than this.'),
});

/** Parsing turns durations into milliseconds. */
export const sourceSchema = z
  .strictObject({
    ...placesShape,
    pgp: inboundPgpSchema
      .optional()
      .describe(
        'Quayside decrypts every file of the source with PGP, or checks its signature, or both. Give at least one ' +
          'of the two keys.',
      ),
    schedule: scheduleSchemaOf('source')
      .optional()
      .describe(
        'These settings say when the source runs. Set either `cron` or `every`. Without a schedule, the source ' +
          'runs only when you start it.',
      ),
    retry: retrySchema
      .prefault({})
      .describe('These settings say how Quayside retries a download or a load after a temporary failure.'),
    retention: durationMs
      .optional()
      .describe(
        'Quayside removes versions from history after this long, with their local copies. Without this setting, it ' +
          'keeps them for ever.',
      ),
    local_copy: z
      .boolean()
      .optional()
      .describe(
        'With `false`, Quayside keeps the files only in the bucket, and writes nothing to `INPUTS_DIR`. The default ' +
          'is `true`.',
      ),
    expect_every: durationMs.optional().describe('Quayside raises an alert if no new version arrives for this long.'),
    forward: forwardSchema,
    feed: feedSchema
      .optional()
      .describe(
        'This is the only feed of the source. Quayside downloads only the files of this feed and of `forward`. ' +
          'Set either `feed` or `feeds`.',
      ),
    feeds: z
      .record(nameSchema, feedSchema)
      .optional()
      .describe(
        'The source has several feeds, each under its own name. A file belongs to the first feed that it matches, ' +
          'and to all feeds with the same `match`. Quayside also downloads the other files, but does not read them ' +
          'as records.',
      ),
  })
  .superRefine((source, context) => {
    const refuse = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
    const isGiven = (setting: string) => setting in source && source[setting as keyof typeof source] !== undefined;
    const [kind, otherKind] = PLACE_KINDS.filter(isGiven);
    if (otherKind) refuse([otherKind], `give either ${kind} or ${otherKind}`);
    for (const name of PLACE_KINDS.filter((one) => !isGiven(one)))
      for (const setting of Object.keys(PLACES[name].sourceShape).filter(isGiven))
        refuse([setting], `can be used only with ${name}`);
    if (source.feed && source.feeds) refuse(['feeds'], 'give either feed or feeds');
    checkNeeds(source.feeds ?? {}, refuse);
    if (source.feed?.needs?.length) refuse(['feed', 'needs'], 'can be used only under feeds, to name the other feeds');
    const feeds = Object.entries(source.feeds ?? {});
    for (const [name, { match, order }] of feeds) {
      const [sibling, settings] = feeds.find(([, other]) => match && other.match === match) ?? [];
      if (settings && settings.order !== order)
        refuse(['feeds', name, 'order'], `this feed shares its files with ${sibling}, so give both the same order`);
    }
    if (!kind) {
      if (source.schedule) refuse(['schedule'], `a schedule needs ${PLACE_KINDS.join(' or ')}`);
      if (!source.feed && !source.feeds)
        refuse([], `give ${PLACE_KINDS.join(', ')}, or a feed for \`quayside ingest\``);
    } else {
      for (const [name, feed] of feeds) {
        if (!feed.match) refuse(['feeds', name], 'give match, to say which files belong to this feed');
      }
    }
  });

export type Source = z.output<typeof sourceSchema> & { name: string };

/** Returns undefined for a source that gets its files from `quayside ingest`. */
export const kindOfSource = (source: Source): PlaceKind | undefined =>
  PLACE_KINDS.find((kind) => source[kind] !== undefined);

/** The only way to use a source's credentials, so from here on they are kept out of logs and errors. */
export function placeOfSource(source: Source): SourcePlace | undefined {
  const kind = kindOfSource(source);
  return kind && CONNECTORS[kind].placeOfSource(hideSecretsIn(sourceSchema, source));
}

export const retryPolicyOf = ({ retry }: Source): RetryPolicy => ({
  attempts: retry.attempts,
  baseDelayMs: retry.base_delay,
  maxDelayMs: retry.max_delay,
});

export function requirePlace(source: Source): SourcePlace {
  const place = placeOfSource(source);
  if (place) return place;
  const message = `${source.name} has neither ${PLACE_KINDS.join(' nor ')}. Give it files with \`quayside ingest\`.`;
  throw new QuaysideError('BadConfiguration', message);
}
