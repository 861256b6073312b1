import { QuaysideError } from '../../domain/failures.js';
import type { FolderPlace, OutputConnector, PlaceConnector } from '../contracts/place.js';
import { addressOf, bucketShape, hasOneLogin, LOGIN_RULE, s3SourceSchema, type Bucket } from './schema.js';

const TURNS = 16;

const sourceShape = {
  s3: s3SourceSchema
    .optional()
    .describe('The source downloads objects from a bucket on Amazon S3, or on a server like it.'),
};

const output: OutputConnector<{}, typeof bucketShape> = {
  shape: {},
  settingsShape: bucketShape,
  placeOfOutput: (_, bucket) => placeOf(bucket),
};

export const s3: PlaceConnector<typeof sourceShape, typeof output> = {
  sourceShape,
  placeOfSource({ s3: settings }) {
    if (!settings) return undefined;
    const { directory = '/', include, exclude, recursive, incremental, ready, after } = settings;
    const traits = {
      directories: [directory],
      directorySettings: 'bucket and directory',
      isReadOnce: false,
      hasWholeWrites: true,
    };
    return { ...placeOf(settings), selection: { ...traits, include, exclude, recursive, incremental, ready, after } };
  },
  output,
};

function placeOf(settings: Bucket): FolderPlace {
  const { endpoint, bucket, access_key, secret_key, credentials } = settings;
  const address = addressOf(settings);
  return {
    name: address,
    // Every key sees the same objects in a bucket.
    username: bucket,
    root: '/',
    partner: { address, turns: TURNS },
    account: [endpoint, [access_key, secret_key, credentials]],
    async checkSettings() {
      if (!hasOneLogin(settings)) throw new QuaysideError('BadConfiguration', `output.s3: ${LOGIN_RULE}.`);
    },
    identifyServer: async () => address,
    open: async (options) => (await import('./open-session.js')).openSession(settings, options),
  };
}
