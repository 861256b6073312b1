import { z } from 'zod';
import type { Target, TargetConnector } from '../../connectors/contracts/target.js';
import { TARGETS } from '../../connectors/registry.js';
import { checkReadSettings, readSettingsShape } from '../../formats/read-settings.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { hideSecretsIn } from '../../platform/schemas/secrets.js';
import { matchSchema } from './file-patterns.js';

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
  .strictObject({
    ...targetsShape,
    records: z
      .enum(['changes', 'all'])
      .optional()
      .describe(
        'With `all`, the firehose gets every record of each version at once, as one file in its own layout. The ' +
          'default is `changes`.',
      ),
  })
  .refine(
    (load) => TARGET_KINDS.filter((kind) => kind in load).length === 1,
    `expected exactly one of ${TARGET_KINDS.slice(0, -1).join(', ')} and ${TARGET_KINDS.at(-1)}`,
  );

/** The only way to use a target's credentials, so from here on they are kept out of logs and errors. */
export function targetOf({ load }: { load?: z.output<typeof loadSchema> }): Target | undefined {
  const kind = TARGET_KINDS.find((one) => load?.[one] !== undefined);
  return kind && CONNECTORS[kind].targetOf(hideSecretsIn(loadSchema, load)?.[kind], load?.records);
}

export const feedSchema = z
  .strictObject({
    match: matchSchema,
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
          'least 3 rows are bad. The default is `10%`, or `0` with `deletes: false`, `append` or `records: all`.',
      ),
    resent: z
      .enum(['add', 'replace'])
      .optional()
      .describe(
        'This setting applies with `append`, when a name comes again with other rows. With `add`, Quayside adds the ' +
          'rows. With `replace`, it first removes the earlier rows of that name. Without this setting, it holds the ' +
          'version, unless the file only has more rows than before.',
      ),
    needs: z
      .union(
        [nameSchema.transform((name) => [name]), z.array(nameSchema)],
        'expected the name of a feed, or a list of names',
      )
      .optional()
      .describe(
        'This feed waits while one of these feeds of the same source has a version that is pending, held or ' +
          'failed. Use it for a table that has a foreign key to their tables.',
      ),
    load: loadSchema
      .optional()
      .describe(
        'Quayside sends the changes to this target. Give exactly one target. Without this setting, Quayside only ' +
          'writes the result files.',
      ),
  })
  .superRefine(({ load, ...settings }, context) => {
    const refuse = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
    if (!settings.key?.length && !settings.append && targetOf({ load })?.needsKey)
      refuse(['load'], 'this target finds records by their key, so the feed needs `key`, or else `append: true`');
    if (load?.records === 'all' && !targetOf({ load })?.versionsTo)
      refuse(['load', 'records'], 'all can be used only with firehose');
    if (settings.resent && !settings.append) refuse(['resent'], 'can be used only with `append: true`');
    if (settings.append && settings.deletes !== undefined)
      refuse(['deletes'], 'cannot be used with `append`, which never compares one file with another');
    checkReadSettings(settings, refuse);
  });

export type FeedSettings = z.output<typeof feedSchema>;

/** A feed's settings without its target. They contain no secret. */
export type VersionSettings = Partial<Omit<FeedSettings, 'load'>>;
