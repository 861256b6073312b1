import { z } from 'zod';
import type { Target, TargetConnector } from '../../connectors/contracts/target.js';
import { TARGETS } from '../../connectors/registry.js';
import { foldName } from '../../domain/text.js';
import { readSettingsShape } from '../../formats/read-settings.js';
import { hideSecretsIn } from '../../platform/schemas/secrets.js';

const numberOrShare = z.union(
  [
    z.int().min(0),
    z
      .string()
      .regex(/^(100|\d\d?(\.\d+)?) ?%$/)
      .meta({ title: 'percentage' }),
  ],
  'expected a number of records, or a percentage such as 20%',
);

type TargetKind = keyof typeof TARGETS;
const CONNECTORS: Record<TargetKind, TargetConnector> = TARGETS;
const TARGET_KINDS = Object.keys(TARGETS) as TargetKind[];

const targetsShape = Object.fromEntries(TARGET_KINDS.map((kind) => [kind, CONNECTORS[kind].schema.optional()])) as {
  [Kind in TargetKind]: z.ZodOptional<(typeof TARGETS)[Kind]['schema']>;
};

export const loadSchema = z
  .strictObject(targetsShape)
  .refine(
    (load) => Object.keys(load).length === 1,
    `expected exactly one of ${TARGET_KINDS.slice(0, -1).join(', ')} and ${TARGET_KINDS.at(-1)}`,
  );

/** The only way to use a target's credentials, so from here on they are kept out of logs and errors. */
export function targetOf({ load }: { load?: z.output<typeof loadSchema> }): Target | undefined {
  const kind = TARGET_KINDS.find((one) => load?.[one] !== undefined);
  return kind && CONNECTORS[kind].targetOf(hideSecretsIn(loadSchema, load)?.[kind]);
}

export const feedSchema = z
  .strictObject({
    match: z
      .string()
      .min(1)
      .optional()
      .describe(
        'The files that match this glob pattern belong to the feed. Under `feeds`, it is required if the source ' +
          'downloads files. The default is all files.',
      ),
    order: z
      .enum(['time', 'name'])
      .optional()
      .describe(
        'This setting decides which of two files is newer. With `name`, it is the file whose name sorts last, and ' +
          'a late file is not a problem. With `time`, it is the file that arrived last. Without this setting, ' +
          'Quayside uses the date in the name, or else the modification time, and a late file is a problem.',
      ),
    ...readSettingsShape,
    max_deletions: numberOrShare
      .optional()
      .describe(
        'Quayside holds a version that would delete more records than this. A percentage applies only if the feed ' +
          'has at least 10 records. The default is `50%`.',
      ),
    max_errors: numberOrShare
      .optional()
      .describe(
        'Quayside reports a problem if a version has more bad rows than this. A percentage applies only if at ' +
          'least 3 rows are bad. The default is `10%`, or `0` with `deletes: false`.',
      ),
    load: loadSchema
      .optional()
      .describe(
        'Quayside sends the changes to this target. Give exactly one target. Without this setting, Quayside only ' +
          'writes the result files.',
      ),
  })
  .superRefine(({ key = [], ignore = [], load, ...settings }, context) => {
    const refuse = (path: string, message: string) => context.addIssue({ code: 'custom', path: [path], message });
    if (key.length === 0 && targetOf({ load })?.needsKey)
      refuse('load', 'this target finds records by their key, so the feed needs `key`');
    if (key.some((field) => ignore.map(foldName).includes(foldName(field))))
      refuse('ignore', 'a field of `key` cannot be ignored');
    for (const side of ['preamble', 'trailer'] as const)
      if (settings[side] && !['csv', 'jsonl'].includes(settings.format ?? 'csv'))
        refuse(side, `only delimited text and JSON Lines can have a ${side}`);
    if (settings.escape && settings.separator?.includes(settings.escape))
      refuse('escape', 'cannot be used if the separator contains a backslash');
  });

export type FeedSettings = z.output<typeof feedSchema>;

/** A feed's settings without its target. They contain no secret. */
export type VersionSettings = Partial<Omit<FeedSettings, 'load'>>;
