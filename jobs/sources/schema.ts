import { z } from 'zod';
import type { PlaceConnector, SourcePlace } from '../../connectors/contracts/place.js';
import { PLACES } from '../../connectors/registry.js';
import type { RetryPolicy } from '../../domain/backoff.js';
import { inboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { cronSchema, timezoneSchema } from '../../platform/schemas/timing.js';
import { feedSchema } from './feed-schema.js';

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

const scheduleSchema = z
  .strictObject({
    cron: cronSchema.optional(),
    timezone: timezoneSchema.optional().describe('Of cron; UTC by default'),
    every: durationMs.refine((everyMs) => everyMs >= 1_000, 'expected 1s or more').optional(),
  })
  .refine(({ cron, every }) => (cron === undefined) !== (every === undefined), 'give either cron or every')
  .refine(({ cron, timezone }) => cron || !timezone, { path: ['timezone'], error: 'timezone goes with cron' });

const retrySchema = z.strictObject({
  attempts: z.int().min(1).max(1_000).default(5),
  base_delay: durationMs.prefault('5s').describe('The first wait; each further one is twice as long'),
  max_delay: durationMs.prefault('60s').describe('The longest wait'),
});

/** Durations come out as milliseconds. */
export const sourceSchema = z
  .strictObject({
    ...placesShape,
    pgp: inboundPgpSchema.optional().describe('Decrypts and verifies every file'),
    schedule: scheduleSchema.optional(),
    retry: retrySchema.prefault({}),
    retention: durationMs.optional().describe('How long versions are kept; for ever by default'),
    expect_every: durationMs.optional().describe('Raise an alert if no new version comes for this long'),
    feed: feedSchema.optional().describe('The one feed of this source; only its files are fetched'),
    feeds: z
      .record(nameSchema, feedSchema)
      .optional()
      .describe('Several feeds, by name; other files are kept as they are'),
  })
  .superRefine((source, context) => {
    const refuse = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
    const isGiven = (setting: string) => setting in source && source[setting as keyof typeof source] !== undefined;
    const [kind, otherKind] = PLACE_KINDS.filter(isGiven);
    if (otherKind) refuse([otherKind], `give either ${kind} or ${otherKind}`);
    for (const name of PLACE_KINDS.filter((one) => !isGiven(one)))
      for (const setting of Object.keys(PLACES[name].sourceShape).filter(isGiven))
        refuse([setting], `${setting} go with ${name}`);
    if (source.feed && source.feeds) refuse(['feeds'], 'give either feed or feeds');
    if (!kind) {
      if (source.schedule) refuse(['schedule'], `a schedule needs ${PLACE_KINDS.join(' or ')}`);
      if (!source.feed && !source.feeds)
        refuse([], `give ${PLACE_KINDS.join(', ')}, or a feed for \`quayside ingest\``);
    } else {
      for (const [name, feed] of Object.entries(source.feeds ?? {})) {
        if (!feed.match) refuse(['feeds', name], 'give match, to say which files belong to this feed');
      }
    }
  });

export const configSchema = z.strictObject({ sources: z.record(nameSchema, sourceSchema) });

export type Source = z.output<typeof sourceSchema> & { name: string };

/** Absent for a source that gets its files from `quayside ingest`. */
export const kindOfSource = (source: Source): PlaceKind | undefined =>
  PLACE_KINDS.find((kind) => source[kind] !== undefined);

export function placeOfSource(source: Source): SourcePlace | undefined {
  const kind = kindOfSource(source);
  return kind && CONNECTORS[kind].placeOfSource(source);
}

/** In quayside.yaml each of these may be given as `<name>_file`: a path whose text is read at `apply`. */
export const FILE_SETTINGS = [
  ...new Set([
    'private_key',
    'verify_key',
    ...Object.values(CONNECTORS).flatMap(({ fileSettings = [] }) => fileSettings),
  ]),
];

export const retryPolicyOf = ({ retry }: Source): RetryPolicy => ({
  attempts: retry.attempts,
  baseDelayMs: retry.base_delay,
  maxDelayMs: retry.max_delay,
});
