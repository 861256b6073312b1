import { startMinioBucket, startSeaweedBucket } from '#dist/test/support/s3-servers.js';
import { behavesAsPlace } from '../place-contract.js';
import { behavesAsBucket } from './session.js';

for (const [name, start] of Object.entries({ MinIO: startMinioBucket, SeaweedFS: startSeaweedBucket })) {
  describe(`a bucket on ${name}`, () => {
    let server;

    behavesAsPlace({
      start: async () => (server = await start()),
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
      behavesAsBucket(() => server, { keepsDeleteCondition: start === startSeaweedBucket }));
  });
}
