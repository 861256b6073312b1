import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { putSource } from '../../adapters/sources.js';
import { sourceSchema } from '../../domain/schemas/source.js';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { startOpenSsh } from '../../test/support/openssh.js';
import type { QuaysideProcess } from '../../test/support/quayside-process.js';
import { startRclone } from '../../test/support/rclone.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import { Stack } from '../../test/support/stack.js';
import { execute, seconds, type Bench } from '../bench.js';
import { writeFiles, type Manifest } from './directories.js';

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

  static async use(
    bench: Bench,
    sizes: number[],
    { roundTripMs, server: kind }: Link,
    work: (rig: Rig) => Promise<void>,
  ): Promise<void> {
    const [stack, server] = await Promise.all([Stack.start(), kind === 'rclone' ? startRclone() : startOpenSsh()]);
    const proxy =
      roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
    try {
      const [worker, manifest] = await Promise.all([stack.serve('up'), writeFiles(bench, server.folder, sizes)]);
      const { username, password } = server.connection;
      const keyFile = 'keyFile' in server ? String(server.keyFile) : undefined;
      await work(
        new Rig(
          stack,
          worker,
          server,
          { port: proxy?.port ?? server.port, username, password, keyFile, directory: server.directory },
          manifest,
        ),
      );
    } finally {
      await Promise.all([stack.stop(), server.stop(), proxy?.stop()]);
      await Promise.all([stack.folder, server.folder].map((folder) => rm(folder, { recursive: true })));
    }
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
    await this.checkFolder(join(this.stack.folder, 'inputs', source));
    await this.checkObjects(`raw/${source}/`, (key) => key.split('/')[2]);
    return elapsed;
  }

  async checkFolder(folder: string): Promise<void> {
    assert.equal((await readdir(folder)).length, this.manifest.size);
    await pLimit(4).map(this.manifest, async ([name, hash]) =>
      assert.equal(await hashOf(createReadStream(join(folder, name), { highWaterMark: 1 << 20 })), hash, name),
    );
  }

  /** Each file must be there twice. */
  async checkObjects(prefix: string, nameIn: (key: string) => string | undefined): Promise<void> {
    const keys = await this.stack.keys(prefix);
    assert.equal(keys.length, 2 * this.manifest.size);
    await pLimit(8).map(keys, async (key) =>
      assert.equal(
        await hashOf(await this.stack.services.store.openStream(key)),
        this.manifest.get(nameIn(key) ?? ''),
        key,
      ),
    );
  }
}

async function hashOf(bytes: AsyncIterable<Buffer> | undefined): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(bytes ?? [], hash);
  return hash.digest('hex');
}
