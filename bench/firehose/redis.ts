import { equal } from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { scratchFolder } from '../../test/support/scratch.js';
import { startServerProcess } from '../../test/support/sftp-server.js';
import { LOOPBACK, withFreePort } from '../../worker/local/ports.js';
import { execute, findPeer } from '../bench.js';
import { repeatExchange, type Pace } from './load.js';

/** Redis then answers a write only once it is on the disk. */
const SYNC_EACH_WRITE = ['--appendonly', 'yes', '--appendfsync', 'always', '--save', ''];

const commandOf = (...words: string[]): Buffer =>
  Buffer.from(`*${words.length}\r\n${words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`).join('')}`);

/** How many messages a second a new Redis adds to a stream, over its own protocol. */
export async function redisStreamRate(message: string, pace: Pace): Promise<number> {
  const [program, folder] = [await findPeer('redis-server'), scratchFolder('redis')];
  const { port, server } = await withFreePort(0, async (port) => {
    const place = ['--bind', LOOPBACK, '--port', String(port), '--dir', folder];
    return { port, server: await startServerProcess([program, ...place, ...SYNC_EACH_WRITE], /Ready to accept/) };
  });
  try {
    const request = commandOf('XADD', 'messages', '*', 'json', message);
    const isWhole = (reply: string) => /^(\$\d+\r\n)?[^$].*\r\n$/.test(reply);
    const { accepted, rate } = await repeatExchange({ host: LOOPBACK, port, request, isWhole, success: '$' }, pace);
    const count = await execute(await findPeer('redis-cli'), ['-h', LOOPBACK, '-p', String(port), 'XLEN', 'messages']);
    equal(Number(count), accepted);
    return rate;
  } finally {
    await server.stop();
    await rm(folder, { recursive: true });
  }
}
