import { QuaysideError } from '../../../domain/failures.js';
import type { ListedName, SftpChannel } from '../wire/sftp-channel.js';

const MAX_NAMES = 1_000_000;
const NAMES_PER_REPLY = 100;
const FIRST_IN_FLIGHT = 16;

/** Every name in a directory but `.` and `..`. A reply holds about a hundred, so several are asked for at once. */
export async function listDirectory(channel: SftpChannel, path: string, maxInFlight: number): Promise<ListedName[]> {
  const handle = await channel.openDirectory(path);
  const names: ListedName[] = [];
  const asked: Promise<ListedName[] | undefined>[] = [];
  try {
    for (let inFlight = FIRST_IN_FLIGHT, seen = 0; seen <= MAX_NAMES; inFlight += 4) {
      while (asked.length < Math.min(inFlight, maxInFlight)) {
        const reply = channel.readDirectory(handle);
        reply.catch(() => {});
        asked.push(reply);
      }
      const batch = await asked.shift();
      if (!batch) return names;
      // An empty reply counts too, or a server could send them for ever.
      seen += batch.length || NAMES_PER_REPLY;
      for (const entry of batch) if (entry.name !== '.' && entry.name !== '..') names.push(entry);
    }
    throw new QuaysideError(
      'Unsupported',
      `The listing of ${path} does not end, or has more than ${MAX_NAMES} names. Move the old files elsewhere.`,
    );
  } finally {
    channel.close(handle).catch(() => {});
  }
}
