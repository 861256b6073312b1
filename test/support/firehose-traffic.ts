import { deepEqual, equal } from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '../../jobs/pull/choose-files.js';
import { FaultServer } from './fault-server.js';
import { pathsIn, type FirehoseApi } from './firehose-api.js';

const END = 'end';

export interface TrafficOptions {
  producers?: number;
  /** Between two requests of one producer. */
  longestPauseMs?: number;
  longestWindowMs?: number;
  /** No two documents share a name. */
  uniqueNames?: boolean;
}

/** A partner who reads and removes each file that shows under a real name. */
export interface Recipient {
  watch(onFile: (path: string, text: string) => void): void;
  /** Takes what is there now, and resolves to the paths that are left. */
  sweep(): Promise<string[]>;
}

/** Takes one file out of a folder, if it is there and is no temporary file. */
export function takeFile(folder: string, path: string, onFile: (path: string, text: string) => void): void {
  const file = join(folder, path);
  if (isHidden(path) || !/\.(csv|txt)$/.test(path) || !existsSync(file)) return;
  const text = readFileSync(file, 'utf8');
  rmSync(file);
  onFile(path, text);
}

const recipientOn = (server: FaultServer): Recipient => ({
  // After every request of any kind, so that a file which showed before it was whole would be caught.
  watch: (onFile) => (server.faults.after = ({ path, to = path }) => takeFile(server.folder, to, onFile)),
  sweep: async () => pathsIn(server.folder),
});

/** Numbered messages and documents sent to one firehose, and a partner that takes each file the moment it shows. */
export class FirehoseTraffic {
  readonly counts = { accepted: 0, retried: 0, files: 0 };
  readonly takenPaths = new Set<string>();
  private readonly partner: Recipient;
  private readonly arrivals: number[] = [];
  private readonly partialFiles: string[] = [];
  private readonly running: Promise<void>[];
  private next = 0;
  private isStopped = false;

  constructor(
    private readonly nodes: FirehoseApi[],
    private readonly id: string,
    partner: FaultServer | Recipient,
    private readonly random: () => number,
    private readonly options: TrafficOptions = {},
  ) {
    this.partner = partner instanceof FaultServer ? recipientOn(partner) : partner;
    this.partner.watch((path, text) => this.count(path, text));
    this.running = [...Array.from({ length: options.producers ?? 3 }, () => this.produce()), this.flushOften()];
    for (const task of this.running) task.catch(() => {});
  }

  /** Waits for the rest to be delivered, and throws unless every message arrived exactly once, in a whole file. */
  async verify(): Promise<void> {
    await this.stop();
    const [api] = this.nodes as [FirehoseApi];
    await api.flush(this.id, '100s');
    const { backlog, window, set_aside } = await api.status(this.id);
    deepEqual(
      { waiting: backlog.oldest, open: window.messages, set_aside },
      { waiting: undefined, open: 0, set_aside: [] },
    );
    const left = await this.partner.sweep();
    deepEqual(this.partialFiles, []);
    const times = new Uint8Array(this.next);
    for (const number of this.arrivals) times[number]!++;
    const numbersWith = (isWrong: (count: number) => boolean) =>
      [...times.keys()].filter((number) => isWrong(times[number]!));
    deepEqual(
      { lost: numbersWith((count) => count === 0), twice: numbersWith((count) => count > 1) },
      { lost: [], twice: [] },
    );
    equal(this.counts.accepted, this.next);
    deepEqual(left, []);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.running);
  }

  private async produce(): Promise<void> {
    while (!this.isStopped) {
      const isDocument = this.random() < 0.1;
      const numbers = Array.from({ length: isDocument ? 1 : Math.ceil(this.random() ** 3 * 200) }, () => this.next++);
      const headers: Record<string, string> = { 'idempotency-key': `request ${numbers[0]}` };
      const suffix = isDocument && this.options.uniqueNames ? `_${numbers[0]}` : '';
      if (this.random() < 0.5) headers['file-path'] = `in/${Math.floor(this.random() * 3)}${suffix}.txt`;
      if (isDocument) headers['content-type'] = 'text/plain';
      await this.sendUntilAccepted(
        isDocument ? `n;last\n${numbers[0]};${END}\n` : numbers.map((n) => ({ n, last: END })),
        headers,
      );
      this.counts.accepted += numbers.length;
      await sleep(this.random() * (this.options.longestPauseMs ?? 80));
    }
  }

  private async sendUntilAccepted(body: unknown, headers: Record<string, string>): Promise<void> {
    for (const giveUpMs = Date.now() + 120_000; ; this.counts.retried++) {
      const reply = await this.anyNode()
        .post(this.id, body, headers)
        .catch(() => undefined);
      // Now and then a 202 is lost on its way back.
      if (reply?.status === 202 && this.random() > 0.05) return;
      if (Date.now() > giveUpMs || (reply && reply.status >= 400 && reply.status < 500))
        throw new Error(`Not accepted: ${JSON.stringify(reply?.body)}`);
      await sleep(50);
    }
  }

  private async flushOften(): Promise<void> {
    while (!this.isStopped) {
      await this.anyNode()
        .flush(this.id, '0s')
        .catch(() => {});
      await sleep(this.random() * (this.options.longestWindowMs ?? 1_500));
    }
  }

  private anyNode(): FirehoseApi {
    return this.nodes[Math.floor(this.random() * this.nodes.length)]!;
  }

  private count(path: string, text: string): void {
    this.takenPaths.add(path);
    this.counts.files++;
    if (!text.endsWith(`;${END}\n`)) this.partialFiles.push(path);
    for (const row of text.split('\n').slice(1, -1)) this.arrivals.push(Number.parseInt(row));
  }
}
