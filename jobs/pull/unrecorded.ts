import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rm, rmdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { WantedFile } from './choose-files.js';
import { StagedFile } from './staged-file.js';

export interface Note {
  file: WantedFile;
  /** The start of the run that fetched it. */
  runMs: number;
}

const NOTE = '.json';

/**
 * A read-once mailbox will not serve a file again. So a finished download stays in this folder, with a note that
 * describes it, until it is in the bucket. Each attempt first records what an earlier attempt left here.
 */
export class Unrecorded {
  private readonly folder: string;

  constructor(sourceFolder: string) {
    this.folder = join(sourceFolder, '.unrecorded');
  }

  /** Resolves to the path that the download is to take once it is whole. */
  async expect(note: Note): Promise<string> {
    const path = join(this.folder, `${Date.now()}-${randomUUID()}`);
    await mkdir(this.folder, { recursive: true });
    await writeFile(path + NOTE, JSON.stringify(note), { flush: true });
    return path;
  }

  async release(path: string): Promise<void> {
    await rm(path, { force: true });
    await rm(path + NOTE, { force: true });
    // This fails, as it should, while another download waits there.
    await rmdir(this.folder).catch(() => {});
  }

  /** Oldest first. Each is released once `record` has resolved for it. */
  async recover(record: (note: Note, staged: StagedFile) => Promise<void>): Promise<void> {
    const names = await readdir(this.folder).catch((error: NodeJS.ErrnoException): string[] => {
      if (error.code === 'ENOENT') return [];
      throw error;
    });
    for (const noteName of names.filter((name) => name.endsWith(NOTE)).sort()) {
      const name = noteName.slice(0, -NOTE.length);
      const path = join(this.folder, name);
      if (names.includes(name)) {
        const note = JSON.parse(await readFile(path + NOTE, 'utf8')) as Note;
        const staged = await StagedFile.resume(path, true);
        await record(note, staged).finally(() => staged.close());
      }
      await this.release(path);
    }
  }
}
