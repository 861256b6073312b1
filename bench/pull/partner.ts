import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { startOpenSsh } from '../../test/support/openssh.js';
import { startRclone } from '../../test/support/rclone.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import { describeDelay, type Partner, type Rig } from '../places/rig.js';

export interface Remote {
  port: number;
  username: string;
  directory: string;
  /** One of the two. */
  keyFile?: string;
  password?: string;
}

export interface Link {
  roundTripMs: number;
  server?: 'openssh' | 'rclone';
}

interface SftpPartner extends Partner {
  server: SftpServer;
  remote: Remote;
}

export type SftpRig = Rig<SftpPartner>;

export const describeLink = ({ roundTripMs, server }: Link): string =>
  `${describeDelay(roundTripMs)}${server === 'rclone' ? ', rclone server' : ''}`;

/** An SFTP server, which `remote` reaches through the link's delay. */
export async function startSftpPartner({ roundTripMs, server: kind }: Link): Promise<SftpPartner> {
  const server = await (kind === 'rclone' ? startRclone() : startOpenSsh());
  const proxy =
    roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
  const { connection, directory, folder } = server;
  const { port } = proxy ?? server;
  const keyFile = 'keyFile' in server ? String(server.keyFile) : undefined;
  return {
    server,
    remote: { port, username: connection.username, password: connection.password, keyFile, directory },
    folder,
    sourceOf: (settings) => ({ sftp: { ...connection, port, directory, ...settings } }),
    stop: () => Promise.all([server.stop(), proxy?.stop()]),
  };
}
