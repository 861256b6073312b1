import { startMinioBucket, startSeaweedBucket } from '#dist/test/support/s3-servers.js';
import { behavesAsPlace } from '../place-contract.js';
import { behavesAsBucket } from './session.js';

const SERVERS = { MinIO: startMinioBucket, SeaweedFS: startSeaweedBucket };

describe('a bucket', () => {
  const servers = {};

  // SeaweedFS holds some writes back in its first quarter of a minute, which MinIO's tests fill.
  before(() => Promise.all(Object.entries(SERVERS).map(async ([name, start]) => (servers[name] = await start()))));
  after(() => Promise.all(Object.values(servers).map((server) => server.stop())));

  for (const [name, start] of Object.entries(SERVERS)) {
    describe(`on ${name}`, () => {
      behavesAsPlace({
        start: () => servers[name],
        sourceOf: ({ connection, directory }, settings) => ({ s3: { ...connection, directory, ...settings } }),
        outputOf: ({ connection }, file) => ({ type: 'S3', s3: { ...connection, file } }),
        behind: async (server, relay) => ({
          ...server,
          connection: { ...server.connection, endpoint: `http://127.0.0.1:${await relay(server.port)}` },
        }),
        impatient: { stall_timeout: '300ms' },
        refusedLogins: {
          'a wrong secret key': () => ({ secret_key: 'not-the-secret-key' }),
          'an unknown access key': () => ({ access_key: 'nobody' }),
        },
        secretsOf: ({ connection }) => [connection.secret_key],
        // SeaweedFS stores a backslash as a slash.
        unfitNames: start === startSeaweedBucket ? /\\/ : undefined,
        isObjectStore: true,
        canRename: false,
      });

      describe('without renames', () =>
        behavesAsBucket(() => servers[name], { keepsDeleteCondition: start === startSeaweedBucket }));
    });
  }
});
