import { mkdirSync, rmSync, symlinkSync, watch, type FSWatcher } from 'node:fs';
import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '../../jobs/pull/choose-files.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import type { FaultMenu } from '../support/chaos.js';
import { CutProxy, type LineFault } from '../support/cut-proxy.js';
import { pathsIn, type FirehoseApi } from '../support/firehose-api.js';
import { takeFile, type Recipient } from '../support/firehose-traffic.js';
import { FTP_SERVERS } from '../support/ftp-servers.js';
import { startMinioBucket } from '../support/s3-servers.js';
import { scratchFolder } from '../support/scratch.js';
import { until } from '../support/wait.js';

/** One kind of place, with its partner and the ways to break the line to it. */
export interface Destination {
  outputOf(file: object): object;
  partner: Recipient;
  faultsOf(api: FirehoseApi, id: string): FaultMenu;
  /** Resolves in the middle of a delivery. */
  catchDelivery(): Promise<unknown>;
  /** A write that got no reply is never repeated there, so somebody must ask the partner and resend it. */
  needsResends?: boolean;
  stop(): Promise<unknown>;
}

const STRIKE_WITHIN_MS = 120_000;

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

/** `sessionBytes` is about what one delivery sends each way, so a cut can fall on any of its steps. */
function lineFaults(line: CutProxy, random: () => number, sessionBytes: number) {
  async function strike(kind: LineFault['kind'], direction: LineFault['direction']): Promise<void> {
    const firedBefore = line.fired;
    line.arm({ kind, direction, afterBytes: Math.floor(random() * sessionBytes) });
    await until(`the ${kind} has struck`, () => line.fired > firedBefore, STRIKE_WITHIN_MS);
  }
  return {
    faultsOf: () => ({ 'cut a request': () => strike('cut', 'up'), 'cut a reply': () => strike('cut', 'down') }),
    catchDelivery: () => strike('stall', 'down'),
  };
}

/** A link stands for the mount, so that the partner keeps the folder while Quayside loses it. */
async function startFolder(): Promise<Destination> {
  const [folder, directory] = [scratchFolder('partner'), join(scratchFolder('mount'), 'partner')];
  const partner = new FolderPartner(folder);
  const catchDelivery = () => once(partner, 'upload', { signal: AbortSignal.timeout(STRIKE_WITHIN_MS) });
  symlinkSync(folder, directory);
  return {
    outputOf: (file) => ({ type: 'FOLDER', folder: { directory, file } }),
    partner,
    catchDelivery,
    faultsOf: (api, id) => ({
      async unmount() {
        const isParked = async () => (await api.status(id).catch(() => undefined))?.state === 'parked';
        const retry = async () =>
          (await api.call('POST', `/v1/configs/${id}/retry`, {}).catch(() => undefined))?.status;
        await catchDelivery();
        rmSync(directory);
        await until('the firehose is parked', isParked, STRIKE_WITHIN_MS);
        symlinkSync(folder, directory);
        await until('the firehose is resumed', async () => (await retry()) === 202, STRIKE_WITHIN_MS);
      },
    }),
    stop: async () => partner.stop(),
  };
}

async function startFtps(random: () => number): Promise<Destination> {
  const [server, line] = [await FTP_SERVERS.ProFTPD.start(), new CutProxy()];
  const { host, ports } = server.front;
  await Promise.all([server.port, ...ports].map((port) => line.relay(port, host)));
  const partner = new FolderPartner(server.folder);
  const { faultsOf, catchDelivery } = lineFaults(line, random, 10_000);
  /** The kernel reports the new name before the server can answer the rename. */
  async function loseReply(): Promise<void> {
    const firedBefore = line.fired;
    partner.once('file', () => line.arm({ kind: 'cut', direction: 'down', afterBytes: 0 }));
    await until("a rename's reply is lost", () => line.fired > firedBefore, STRIKE_WITHIN_MS);
  }
  return {
    outputOf: (file) => ({ type: 'FTP', ftp: { ...server.connection, host, file } }),
    partner,
    faultsOf: () => ({ ...faultsOf(), "lose a rename's reply": loseReply }),
    catchDelivery,
    stop: () => Promise.all([line.stop(), server.stop()]).finally(() => partner.stop()),
  };
}

async function startBucket(random: () => number): Promise<Destination> {
  const [server, line] = [await startMinioBucket(), new CutProxy()];
  const endpoint = `http://${LOOPBACK}:${await line.relay(server.port)}`;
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
    while (!isStopped) await sweep().then(() => sleep(30));
  }
  return {
    outputOf: (file) => ({ type: 'S3', s3: { ...server.connection, endpoint, file } }),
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
      await Promise.all([line.stop(), server.stop()]);
    },
  };
}

export const DESTINATIONS: Record<string, (random: () => number) => Promise<Destination>> = {
  folder: startFolder,
  FTPS: startFtps,
  S3: startBucket,
};
