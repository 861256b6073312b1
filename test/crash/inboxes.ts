import type { FaultMenu } from '../support/chaos.js';
import { dropFile, pathsIn } from '../support/firehose-api.js';
import { scratchFolder } from '../support/scratch.js';
import { lineFaults, startBucketLine, startFtpsLine } from './lines.js';

/** One kind of place that a source empties, and the ways to break the line to it. */
export interface Inbox {
  /** The source's place, as in quayside.yaml. */
  place: object;
  upload(name: string, content: Buffer | string): unknown;
  /** Hidden ones too. */
  paths(): string[] | Promise<string[]>;
  faults: FaultMenu;
  stop(): unknown;
}

const SESSION_BYTES = 10_000;
const after = 'delete';

const onDisk = (folder: string): Pick<Inbox, 'upload' | 'paths'> => ({
  upload: (name, content) => dropFile(folder, name, content),
  paths: () => pathsIn(folder),
});

export function folderInbox(): Inbox {
  const directory = scratchFolder('inbox');
  return { place: { folder: { directory, after } }, ...onDisk(directory), faults: {}, stop() {} };
}

async function startFtpsInbox(random: () => number): Promise<Inbox> {
  const { server, line, connection, stop } = await startFtpsLine();
  return {
    place: { ftp: { ...connection, directory: server.directory, after } },
    ...onDisk(server.folder),
    faults: lineFaults(line, random, SESSION_BYTES).faultsOf(),
    stop,
  };
}

async function startBucketInbox(random: () => number): Promise<Inbox> {
  const { server, line, connection, stop } = await startBucketLine();
  return {
    place: { s3: { ...connection, after } },
    upload: (name, content) => server.write(name, content),
    paths: () => server.paths(),
    faults: lineFaults(line, random, SESSION_BYTES).faultsOf(),
    stop,
  };
}

export const INBOXES: Record<string, (random: () => number) => Inbox | Promise<Inbox>> = {
  folder: folderInbox,
  FTPS: startFtpsInbox,
  S3: startBucketInbox,
};
