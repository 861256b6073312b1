import { startFaultServer } from '#dist/test/support/fault-server.js';
import { startMinioSftp } from '#dist/test/support/minio-sftp.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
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
      isObjectStore: start === startMinioSftp,
      canRename: start !== startMinioSftp,
      variants: { cautiously: { transfer: 'cautious' } },
    });
  });
}
