import { startFaultServer } from '#dist/test/support/fault-server.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { startMinioSftp } from '#dist/test/support/minio-sftp.js';
import { generateKeyPair, startOpenSsh } from '#dist/test/support/openssh.js';
import { hasProFtpd, startProFtpd } from '#dist/test/support/proftpd.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { behavesAsPlace } from '../place-contract.js';

const SERVERS = {
  OpenSSH: startOpenSsh,
  rclone: startRclone,
  'the fault server': startFaultServer,
  ProFTPD: startProFtpd,
  MinIO: startMinioSftp,
};

for (const [name, start] of Object.entries(SERVERS)) {
  describe(`an SFTP session with ${name}`, () => {
    before(function () {
      if (start !== startProFtpd || hasProFtpd()) return;
      const missing = 'ProFTPD is missing: apt-get install proftpd-core proftpd-mod-crypto';
      if (process.env.CI === 'true') throw new Error(missing);
      console.log(`    ${missing}`);
      this.skip();
    });

    behavesAsPlace({
      start,
      sourceOf: ({ connection, directory }, settings) => ({ sftp: { ...connection, directory, ...settings } }),
      outputOf: (server, file) => firehoseDocument(server, { ...file, atomic: start !== startMinioSftp }).output,
      behind: async (server, relay) => ({
        ...server,
        connection: { ...server.connection, port: await relay(server.port) },
      }),
      impatient: { stall_timeout: '300ms' },
      refusedLogins: {
        'a wrong password or key': async ({ connection }) =>
          connection.password
            ? { password: 'not-the-password' }
            : { private_key: (await generateKeyPair()).privateKey },
      },
      secretsOf: ({ connection }) => [connection.password ?? connection.private_key.split('\n')[4]],
      // rclone shows a symbol in place of each control character.
      unfitNames: start === startRclone ? /\p{Cc}/u : undefined,
      // MinIO's server takes half a gigabyte of memory for each upload.
      hasCostlyUploads: start === startMinioSftp,
      isObjectStore: start === startMinioSftp,
      canRename: start !== startMinioSftp,
      variants: { cautiously: { transfer: 'cautious' } },
    });
  });
}
