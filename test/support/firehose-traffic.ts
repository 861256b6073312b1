import { deepEqual, equal } from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '../../jobs/pull/choose-files.js';
import type { FaultServer } from './fault-server.js';
import { pathsIn, type FirehoseApi } from './firehose-api.js';

const END = 'end';

/** Numbered messages and documents sent to one firehose, and a partner that takes each file the moment it shows. */
export class FirehoseTraffic {
  readonly counts = { accepted: 0, retried: 0, files: 0 };
  private readonly arrivals: number[] = [];
  private readonly partialFiles: string[] = [];
  private readonly running: Promise<void>[];
  private next = 0;
  private isStopped = false;

  constructor(
    private readonly nodes: FirehoseApi[],
    private readonly id: string,
    private readonly partner: FaultServer,
    private readonly random: () => number,
  ) {
    // After every request of any kind, so that a file which showed before it was whole would be caught.
    partner.faults.after = ({ path, to = path }) => this.take(to);
    this.running = [this.produce(), this.produce(), this.produce(), this.flushOften()];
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
    deepEqual(pathsIn(this.partner.folder), []);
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
      if (this.random() < 0.5) headers['file-path'] = `in/${Math.floor(this.random() * 3)}.txt`;
      if (isDocument) headers['content-type'] = 'text/plain';
      await this.sendUntilAccepted(
        isDocument ? `n;last\n${numbers[0]};${END}\n` : numbers.map((n) => ({ n, last: END })),
        headers,
      );
      this.counts.accepted += numbers.length;
      await sleep(this.random() * 80);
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
      await sleep(this.random() * 1_500);
    }
  }

  private anyNode(): FirehoseApi {
    return this.nodes[Math.floor(this.random() * this.nodes.length)]!;
  }

  private take(path: string): void {
    const file = join(this.partner.folder, path);
    if (isHidden(path) || !/\.(csv|txt)$/.test(path) || !existsSync(file)) return;
    const text = readFileSync(file, 'utf8');
    rmSync(file);
    this.counts.files++;
    if (!text.endsWith(`;${END}\n`)) this.partialFiles.push(path);
    for (const row of text.split('\n').slice(1, -1)) this.arrivals.push(Number.parseInt(row));
  }
}
