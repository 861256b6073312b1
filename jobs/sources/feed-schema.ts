import { z } from 'zod';
import type { Target, TargetConnector } from '../../connectors/contracts/target.js';
import { TARGETS } from '../../connectors/registry.js';
import { foldName } from '../../domain/text.js';
import { readSettingsShape } from '../../formats/read-settings.js';

const numberOrShare = z.union(
  [z.int().min(0), z.string().regex(/^(100|\d\d?(\.\d+)?) ?%$/)],
  'expected a number of records, or a share such as 20%',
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

export function targetOf({ load }: { load?: z.output<typeof loadSchema> }): Target | undefined {
  const kind = TARGET_KINDS.find((one) => load?.[one] !== undefined);
  return kind && CONNECTORS[kind].targetOf(load?.[kind]);
}

export const feedSchema = z
  .strictObject({
    match: z.string().min(1).optional().describe('A glob for the files that belong to this feed'),
    order: z
      .enum(['time', 'name'])
      .optional()
      .describe('By default a late file is a problem. `name` goes by names, quietly; `time` loads files as they come'),
    ...readSettingsShape,
    max_deletions: numberOrShare
      .optional()
      .describe('A version that deletes more is held. A number of records or a share; 50% by default'),
    max_errors: numberOrShare
      .optional()
      .describe('More bad rows are a problem. A number or a share; 10% by default, and 0 with `deletes: false`'),
    load: loadSchema.optional().describe('Where the changes go. Without it, the result files are the output'),
  })
  .superRefine(({ key = [], ignore = [], load, ...settings }, context) => {
    const refuse = (path: string, message: string) => context.addIssue({ code: 'custom', path: [path], message });
    if (key.length === 0 && targetOf({ load })?.needsKey)
      refuse('load', 'this target finds records by their key, so the feed needs `key`');
    if (key.some((field) => ignore.map(foldName).includes(foldName(field))))
      refuse('ignore', 'a key cannot be ignored');
    for (const side of ['preamble', 'trailer'] as const)
      if (settings[side] && !['csv', 'jsonl'].includes(settings.format ?? 'csv'))
        refuse(side, 'only delimited text and JSON Lines can have one');
    if (settings.escape && settings.separator?.includes(settings.escape))
      refuse('escape', 'the separator cannot hold it');
  });

export type FeedSettings = z.output<typeof feedSchema>;

/** All but the target, and so no secret. */
export type VersionSettings = Partial<Omit<FeedSettings, 'load'>>;
