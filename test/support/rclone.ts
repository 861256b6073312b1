import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { findServer } from '../../worker/local/programs.js';
import { generateHostKey } from './host-key.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, type ServerProcess, type SftpServer } from './sftp-server.js';

const CACHE_MS = 1;

export interface RcloneOptions {
  username?: string;
  password?: string;
  folder?: string;
  port?: number;
}

/** `rclone serve sftp`, with a password. Its log has a line with "SSH login" for each connection that got in. */
export async function startRclone(options: RcloneOptions = {}): Promise<SftpServer & ServerProcess> {
  const { username = 'partner', password = crypto.randomUUID(), folder = scratchFolder('partner') } = options;
  const port = options.port ?? (await freePort());
  const rclone = await findServer('rclone');
  const flags = ['--addr', `${LOOPBACK}:${port}`, '--key', generateHostKey().file, '--config', '', '-v'];
  // By default it would not see, for five minutes, what is written behind its back. With 0s, a timer of its own spins.
  flags.push('--dir-cache-time', `${CACHE_MS}ms`);
  const server = await startServerProcess([rclone, 'serve', 'sftp', folder, ...flags], /server listening/, {
    RCLONE_USER: username,
    RCLONE_PASS: password,
  });
  return {
    ...server,
    connection: { host: LOOPBACK, port, username, password },
    port,
    folder,
    directory: '/',
    cacheMs: CACHE_MS,
  };
}
