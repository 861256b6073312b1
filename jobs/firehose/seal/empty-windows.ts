import type { StoreServices } from '../../../platform/services.js';
import { targetOf } from '../../sources/feed-schema.js';
import { declaredFeeds } from '../../sources/source-feeds.js';
import { listSources } from '../../sources/stored-sources.js';
import { BlobWriter } from '../blobs.js';
import type { Firehose } from '../firehoses.js';
import type { Ledger } from '../ledger.js';
import { nameOfRows } from '../names.js';
import type { SealedFile } from '../outbox-file.js';
import { fileSettingsOf } from '../schema.js';
import { windowAt, windowLabel, type Window } from '../windows.js';
import { sealRows } from './seal-rows.js';
import type { WindowWork } from './seal-window.js';

/**
 * `when_empty: send` for messages. Windows are sealed in order, the empty ones too, so one time in the ledger says
 * which have had their file. It moves in the same claim that adds the file.
 */

/** A message that was accepted at the very end of a window may take 20 s to be stored, by another node's clock. */
const SURELY_EMPTY_AFTER_MS = 30_000;
const WINDOWS_PER_CLAIM = 100;

/** The first window that has had no file, if the firehose sends empty ones. */
function nextWindow({ config, sendsEmptySinceMs, deletedMs }: Firehose, sealedUntilMs = 0): Window | undefined {
  if (sendsEmptySinceMs === undefined || deletedMs) return undefined;
  const { period, timezone } = fileSettingsOf(config);
  const window = windowAt(Math.max(sendsEmptySinceMs, sealedUntilMs), period, timezone);
  // Under another period, a part of it has had a file.
  return window.startMs < sealedUntilMs ? windowAt(window.endMs, period, timezone) : window;
}

/** When the next empty file is due, unless a message comes first. It is `Infinity` if there will be none before `untilMs`. */
export function emptyFileDueMs(firehose: Firehose, { sealedUntilMs }: Ledger, untilMs = Infinity): number {
  const window = nextWindow(firehose, sealedUntilMs);
  return window && window.endMs <= untilMs ? window.endMs + SURELY_EMPTY_AFTER_MS : Infinity;
}

/** Seals the windows that end by `untilMs`, before which no message waits. The lane was listed at `lookedMs`. */
export async function sealEmptyWindows(work: WindowWork, untilMs: number, lookedMs: number): Promise<void> {
  const { services, firehose, reader, signal } = work;
  const lastEndMs = Math.min(untilMs, lookedMs - SURELY_EMPTY_AFTER_MS);
  for (;;) {
    signal?.throwIfAborted();
    const windows: Window[] = [];
    let window = nextWindow(firehose, reader.ledger.state.sealedUntilMs);
    for (; window && window.endMs <= lastEndMs; window = nextWindow(firehose, window.endMs))
      if (windows.push(window) === WINDOWS_PER_CLAIM) break;
    if (windows.length === 0) return;
    const files = (await getsWholeVersions(services, firehose.id)) ? [] : await render(work, windows);
    await reader.claim([], { files, sealedUntilMs: windows.at(-1)!.endMs });
  }
}

/** Such a feed is the firehose's input. An empty file between two versions would say that all its records are gone. */
async function getsWholeVersions({ vault }: StoreServices, id: string): Promise<boolean> {
  const feeds = (await listSources(vault)).flatMap(declaredFeeds);
  return feeds.some(({ settings }) => targetOf(settings)?.versionsTo === id);
}

async function render({ services, firehose, reader, signal }: WindowWork, windows: Window[]): Promise<SealedFile[]> {
  const settings = fileSettingsOf(firehose.config);
  const blobs = new BlobWriter(services.store, firehose.id);
  const seq = await reader.seqCounterFor(settings);
  const files: SealedFile[] = [];
  for (const window of windows) {
    const name = nameOfRows(settings, undefined, windowLabel(window, settings.timezone), window.startMs);
    files.push(
      ...(await sealRows(
        { home: services.settings.home, firehose, settings, blobs, seq, signal },
        { name, closesMs: window.endMs, dateMs: window.startMs, sections: [], keepsEmpty: true },
      )),
    );
  }
  await blobs.finish();
  return files;
}
