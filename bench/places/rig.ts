import { rm } from 'node:fs/promises';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import type { QuaysideProcess } from '../../test/support/quayside-process.js';
import { Stack } from '../../test/support/stack.js';
import { execute, seconds, type Bench } from '../bench.js';
import { checkFolder, checkPulled } from '../pull/checks.js';
import { writeFiles, type Manifest } from '../pull/directories.js';

/** A server of any kind, reached through its link's delay. */
export interface Partner {
  /** Where the rig writes the files. It removes the folder at the end. */
  folder: string;
  /** For a server that does not serve `folder` itself: takes the files once they are written. */
  load?: () => Promise<unknown>;
  /** A source as quayside.yaml has it, with these further settings under its place. */
  sourceOf: (settings: object) => object;
  stop: () => Promise<unknown>;
}

export const describeDelay = (roundTripMs: number): string => (roundTripMs > 0 ? `${roundTripMs} ms` : 'loopback');

export async function withPartner<Server extends Partner>(
  starting: Promise<Server>,
  work: (partner: Server) => Promise<void>,
): Promise<void> {
  const partner = await starting;
  try {
    await work(partner);
  } finally {
    await partner.stop();
    await rm(partner.folder, { recursive: true });
  }
}

/** A partner's directory behind a delay, and a running Quayside. */
export class Rig<Server extends Partner = Partner> {
  private sources = 0;

  private constructor(
    readonly stack: Stack,
    readonly worker: QuaysideProcess,
    readonly partner: Server,
    readonly manifest: Manifest,
  ) {}

  static async use<Server extends Partner>(
    bench: Bench,
    sizes: number[],
    starting: Promise<Server>,
    work: (rig: Rig<Server>) => Promise<void>,
  ): Promise<void> {
    await withPartner(starting, async (partner) => {
      const stack = await Stack.start();
      try {
        const [worker, manifest] = await Promise.all([stack.serve('up'), writeFiles(bench, partner.folder, sizes)]);
        await partner.load?.();
        await work(new Rig(stack, worker, partner, manifest));
      } finally {
        await stack.stop();
        await rm(stack.folder, { recursive: true });
      }
    });
  }

  /** A source that has no history yet. */
  async newSource(settings: object = {}): Promise<string> {
    const name = `source${this.sources++}`;
    await putSource(this.stack.services.vault, { name, ...sourceSchema.parse(this.partner.sourceOf(settings)) });
    return name;
  }

  /** Times `work` once nothing is left to write back from before it. */
  async time(work: () => Promise<unknown>): Promise<number> {
    await execute('sync', ['--file-system', this.stack.folder]);
    return seconds(work);
  }

  /** Times `quayside run`, then checks every byte on disk, in history and in `latest`. */
  async timeFirstRun(
    source: string,
    run = (name: string): Promise<unknown> => this.stack.output(['run', name]),
  ): Promise<number> {
    const elapsed = await this.time(() => run(source));
    await checkPulled(this.manifest, this.stack, source);
    return elapsed;
  }

  checkFolder(folder: string): Promise<void> {
    return checkFolder(this.manifest, folder);
  }
}
