import { open, type FileHandle } from 'node:fs/promises';
import { RESULT_KINDS, type ResultKind } from '../../domain/layout.js';
import { LineIndex } from '../../formats/diff/line-index.js';
import { withScratch } from '../../platform/scratch.js';
import type { StoreServices } from '../../platform/services.js';
import type { ResultFile, ResultFiles } from './change-pages.js';
import type { DiffRequest } from './diff-request.js';

const CHUNK_BYTES = 1 << 18;

/** The result files of a diff. They are open and already deleted, so a process that is killed leaves none behind. */
export class DiffFiles {
  readonly files: ResultFiles = {};
  private readonly handles: FileHandle[] = [];
  private users = 1;

  private constructor(readonly notes: string[]) {}

  /** The caller must `release` them. */
  static compute(
    { store, settings }: Pick<StoreServices, 'store' | 'settings'>,
    request: DiffRequest,
    signal: AbortSignal,
  ): Promise<DiffFiles> {
    return withScratch(settings.home, async (folder) => {
      // Imported on use, so that an API that never compares never loads the code for it.
      const { writeDiff } = await import('./diff-versions.js');
      const { files, notes } = await writeDiff(store, request, folder, signal);
      return new DiffFiles(notes).openAll(files);
    });
  }

  get bytes(): number {
    return Object.values(this.files).reduce((sum, { lines }) => sum + lines.size, 0);
  }

  /** Keeps the files open until one more `release`. */
  retain(): this {
    this.users++;
    return this;
  }

  async release(): Promise<void> {
    if (--this.users === 0) await Promise.all(this.handles.map((handle) => handle.close()));
  }

  /** All the changes, as one JSON object with an entry on each line. */
  async *whole(): AsyncGenerator<Buffer | string> {
    for (const kind of ['created', 'updated', 'deleted'] as const) {
      const file = this.files[kind]!;
      yield `${kind === 'created' ? '{' : ',\n'}"${kind}":`;
      yield* file.read(0, file.lines.size - 1);
    }
    yield '}\n';
  }

  private async openAll(paths: Record<ResultKind, string>): Promise<this> {
    try {
      for (const kind of RESULT_KINDS) this.files[kind] = await this.open(paths[kind]);
      return this;
    } catch (error) {
      await this.release();
      throw error;
    }
  }

  private async open(path: string): Promise<ResultFile> {
    const handle = await open(path);
    this.handles.push(handle);
    // Each chunk has its own buffer, because a reader may hold any number of them.
    async function* read(start: number, end: number): AsyncGenerator<Buffer> {
      for (let position = start; position < end; position += CHUNK_BYTES) {
        const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - position));
        yield buffer.subarray(0, (await handle.read({ buffer, position })).bytesRead);
      }
    }
    const { size } = await handle.stat();
    return { lines: await LineIndex.of(size, read(0, size)), read };
  }
}
