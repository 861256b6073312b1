import { mkdirSync, rmSync, symlinkSync, watch, type FSWatcher } from 'node:fs';
import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '../../jobs/pull/choose-files.js';
import { STRIKE_WITHIN_MS, type FaultMenu } from '../support/chaos.js';
import { pathsIn, type FirehoseApi } from '../support/firehose-api.js';
import { takeFile, type Recipient } from '../support/firehose-traffic.js';
import { scratchFolder } from '../support/scratch.js';
import { until } from '../support/wait.js';
import { lineFaults, startBucketLine, startFtpsLine } from './lines.js';

/** One kind of place, with its partner and the ways to break the line to it. */
export interface Destination {
  /** `settings` are those of any firehose, such as `file`. */
  outputOf(settings: object): object;
  partner: Recipient;
  faultsOf(api: FirehoseApi, id: string): FaultMenu;
  /** Resolves in the middle of a delivery. */
  catchDelivery(): Promise<unknown>;
  /** A write that got no reply is never repeated there, so somebody must ask the partner and resend it. */
  needsResends?: boolean;
  stop(): Promise<unknown>;
}

/** Takes each file as soon as the kernel reports its name. */
class FolderPartner extends EventEmitter implements Recipient {
  private watchers: FSWatcher[] = [];
  private readonly take = (path: string) => takeFile(this.folder, path, (_, text) => this.emit('file', path, text));

  constructor(private readonly folder: string) {
    super();
    mkdirSync(join(folder, 'in'));
  }

  watch(onFile: (path: string, text: string) => void): void {
    this.on('file', onFile);
    this.watchers = ['', 'in'].map((below) =>
      watch(join(this.folder, below), (_, name) => {
        if (isHidden(name ?? '')) this.emit('upload');
        else this.take(join(below, name ?? ''));
      }),
    );
  }

  async sweep(): Promise<string[]> {
    pathsIn(this.folder).forEach(this.take);
    return pathsIn(this.folder);
  }

  stop(): void {
    for (const watcher of this.watchers) watcher.close();
  }
}

/** A link stands for the mount, so that the partner keeps the folder while Quayside loses it. */
async function startFolder(): Promise<Destination> {
  const [folder, directory] = [scratchFolder('partner'), join(scratchFolder('mount'), 'partner')];
  const partner = new FolderPartner(folder);
  const catchDelivery = () => once(partner, 'upload', { signal: AbortSignal.timeout(STRIKE_WITHIN_MS) });
  symlinkSync(folder, directory);
  return {
    outputOf: (settings) => ({ type: 'FOLDER', folder: { directory, ...settings } }),
    partner,
    catchDelivery,
    faultsOf: (api, id) => ({
      async unmount() {
        const isParked = async () => (await api.status(id).catch(() => undefined))?.state === 'parked';
        const retry = async () =>
          (await api.call('POST', `/v1/configs/${id}/retry`, {}).catch(() => undefined))?.status;
        await catchDelivery();
        rmSync(directory);
        await until('the firehose is parked', isParked, STRIKE_WITHIN_MS, 500);
        symlinkSync(folder, directory);
        await until('the firehose is resumed', async () => (await retry()) === 202, STRIKE_WITHIN_MS);
      },
    }),
    stop: async () => partner.stop(),
  };
}

async function startFtps(random: () => number): Promise<Destination> {
  const { server, line, connection, stop } = await startFtpsLine();
  const partner = new FolderPartner(server.folder);
  const { faultsOf, catchDelivery } = lineFaults(line, random, 10_000);
  /** The kernel reports the new name before the server can answer the rename. */
  async function loseReply(): Promise<void> {
    const firedBefore = line.fired;
    partner.once('file', () => line.arm({ kind: 'cut', direction: 'down', afterBytes: 0 }));
    await until("a rename's reply is lost", () => line.fired > firedBefore, STRIKE_WITHIN_MS);
  }
  return {
    outputOf: (settings) => ({ type: 'FTP', ftp: { ...connection, ...settings } }),
    partner,
    faultsOf: () => ({ ...faultsOf(), "lose a rename's reply": loseReply }),
    catchDelivery,
    stop: () => stop().finally(() => partner.stop()),
  };
}

/** A bucket reports no new name, so its partner lists it every `lookEveryMs`. */
async function startBucket(random: () => number, lookEveryMs = 30): Promise<Destination> {
  const { server, line, connection, stop } = await startBucketLine();
  let onFile = (_path: string, _text: string): void => {};
  let sweeping: Promise<string[]> = Promise.resolve([]);
  let watching: Promise<void> | undefined;
  let isStopped = false;
  async function takeAll(): Promise<string[]> {
    const paths = await server.paths();
    for (const path of paths.filter((each) => !isHidden(each))) {
      onFile(path, String(await server.read(path)));
      await server.remove(path);
    }
    return paths.filter(isHidden);
  }
  const sweep = () => (sweeping = sweeping.then(takeAll));
  async function sweepOften(): Promise<void> {
    while (!isStopped) await sweep().then(() => sleep(lookEveryMs));
  }
  return {
    outputOf: (settings) => ({ type: 'S3', s3: { ...connection, ...settings } }),
    partner: {
      watch(listener) {
        onFile = listener;
        // A failed sweep fails the later ones too, so the last one reports it.
        watching = sweepOften().catch(() => {});
      },
      sweep,
    },
    ...lineFaults(line, random, 4_000),
    needsResends: true,
    async stop() {
      isStopped = true;
      await watching;
      await stop();
    },
  };
}

export const DESTINATIONS: Record<string, (random: () => number, lookEveryMs?: number) => Promise<Destination>> = {
  folder: startFolder,
  FTPS: startFtps,
  S3: startBucket,
};
