import { z } from 'zod';
import { INPUTS, PLACES } from '../../connectors/registry.js';
import { receiverSchema } from '../../jobs/events/receivers.js';
import { declarationSchema, firehoseNameSchema } from '../../jobs/firehose/declaration.js';
import { PLACE_KINDS, sourceSchema } from '../../jobs/sources/schema.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { schemasAt } from '../../platform/schemas/paths.js';

export const configSchema = z
  .strictObject({
    sources: z
      .record(nameSchema, sourceSchema)
      .optional()
      .describe(
        'Each entry is one source, under its own name. The name of a source or a feed can have up to 100 letters, ' +
          'digits, `_`, `-` and `.`, and cannot start with `-` or `.`.',
      ),
    firehoses: z
      .record(firehoseNameSchema, declarationSchema)
      .optional()
      .describe(
        'Each entry is one firehose, under its own name, which is also its id. The name can have up to 100 ASCII ' +
          'letters, digits, `_`, `-` and `.`, and cannot start with `-` or `.`.',
      ),
    notify: z
      .record(nameSchema, receiverSchema)
      .optional()
      .describe('Each entry is one receiver of events, under its own name.'),
  })
  .refine((config) => Object.keys(config).length > 0, {
    path: ['sources'],
    error: 'is missing. Give sources, firehoses or notify',
  });

export const SECTIONS = Object.keys(configSchema.shape);

/** In quayside.yaml, each of these settings may be given as a path in `<name>_file`. `apply` reads that file. */
export const FILE_SETTINGS = [
  ...new Set([
    'private_key',
    'verify_key',
    'public_key',
    'sign_key',
    ...Object.values<{ fileSettings?: string[] }>({ ...PLACES, ...INPUTS }).flatMap(
      ({ fileSettings = [] }) => fileSettings,
    ),
  ]),
];

/** Whether the setting at `path` may be given as `<name>_file`. Under a feed, such a name may be a column's. */
export const mayBeFile = (path: PropertyKey[]): boolean =>
  FILE_SETTINGS.includes(String(path.at(-1))) &&
  (path[0] === 'firehoses' || [...PLACE_KINDS, 'pgp'].includes(String(path[2]))) &&
  schemasAt(configSchema, path).length > 0;
