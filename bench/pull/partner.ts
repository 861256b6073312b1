import { rm } from 'node:fs/promises';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { startOpenSsh } from '../../test/support/openssh.js';
import { startRclone } from '../../test/support/rclone.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import type { Link, Remote } from './rig.js';

export const describeLink = ({ roundTripMs, server }: Link): string =>
  `${roundTripMs > 0 ? `${roundTripMs} ms` : 'loopback'}${server === 'rclone' ? ', rclone server' : ''}`;

/** Runs `work` with an SFTP server, which `remote` reaches through the link's delay. */
export async function withPartner(
  { roundTripMs, server: kind }: Link,
  work: (server: SftpServer, remote: Remote) => Promise<void>,
): Promise<void> {
  const server = await (kind === 'rclone' ? startRclone() : startOpenSsh());
  const proxy =
    roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
  const { username, password } = server.connection;
  const keyFile = 'keyFile' in server ? String(server.keyFile) : undefined;
  try {
    await work(server, { port: proxy?.port ?? server.port, username, password, keyFile, directory: server.directory });
  } finally {
    await Promise.all([server.stop(), proxy?.stop()]);
    await rm(server.folder, { recursive: true });
  }
}
