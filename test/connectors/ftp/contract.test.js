import { behavesAsPlace } from '../place-contract.js';
import { BOTH, describeWith, sourceOf } from './sessions.js';

describeWith(BOTH, 'an FTPS session', (start) =>
  behavesAsPlace({
    start,
    sourceOf,
    outputOf: ({ connection }, file) => ({ type: 'FTP', ftp: { ...connection, file } }),
    async behind(server, relay) {
      const { host, ports } = server.front;
      await Promise.all([server.port, ...ports].map((port) => relay(port, host)));
      return { ...server, connection: { ...server.connection, host } };
    },
    impatient: { stall_timeout: '300ms' },
    refusedLogins: {
      'a wrong password': () => ({ password: 'not-the-password' }),
      'a certificate that is not trusted': () => ({ ca: undefined }),
    },
    secretsOf: ({ connection }) => [connection.password],
    // No command can carry a line end.
    unfitNames: /[\r\n]/,
    variants: { cautiously: { transfer: 'cautious' } },
  }),
);
