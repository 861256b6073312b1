import { rm } from 'node:fs/promises';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import type { QuaysideProcess } from '../../test/support/quayside-process.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import { Stack } from '../../test/support/stack.js';
import { execute, seconds, type Bench } from '../bench.js';
import { checkFolder, checkPulled } from './checks.js';
import { writeFiles, type Manifest } from './directories.js';
import { withPartner } from './partner.js';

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

/** A partner's directory behind a delay, and a running Quayside. */
export class Rig {
  private sources = 0;

  private constructor(
    readonly stack: Stack,
    readonly worker: QuaysideProcess,
    readonly server: SftpServer,
    readonly remote: Remote,
    readonly manifest: Manifest,
  ) {}

  static use(bench: Bench, sizes: number[], link: Link, work: (rig: Rig) => Promise<void>): Promise<void> {
    return withPartner(link, async (server, remote) => {
      const stack = await Stack.start();
      try {
        const [worker, manifest] = await Promise.all([stack.serve('up'), writeFiles(bench, server.folder, sizes)]);
        await work(new Rig(stack, worker, server, remote, manifest));
      } finally {
        await stack.stop();
        await rm(stack.folder, { recursive: true });
      }
    });
  }

  /** A source that has no history yet. */
  async newSource(settings: object = {}): Promise<string> {
    const name = `source${this.sources++}`;
    const sftp = { ...this.server.connection, port: this.remote.port, directory: this.remote.directory, ...settings };
    await putSource(this.stack.services.vault, { name, ...sourceSchema.parse({ sftp }) });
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
