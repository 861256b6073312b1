import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { callbackify } from 'node:util';
import type {
  FetchedFile,
  FilePlace,
  FileSelection,
  FolderPlace,
  SourcePlace,
  Validators,
} from '../../connectors/contracts/place.js';
import type { PullProgress, PullSummary } from '../../domain/pull-run.js';
import { guardLogin } from '../../platform/login-guard.js';
import { listedNames, sourceStatePrefix } from '../history/source-journal.js';
import { unmatchedRules } from '../sources/forward-rules.js';
import { feedChooser } from '../sources/source-feeds.js';
import type { AttemptContext } from './attempt-context.js';
import { nameOfFetched } from './choose-files.js';
import { DirectoryFetch } from './directory-fetch.js';
import { knownDirectories, noteEmptying } from './last-run.js';
import { listSource } from './list-source.js';
import { LocalCopies } from './local-copies.js';
import { Receiver } from './receiver.js';
import { StagedFile } from './staged-file.js';

/** What is remembered of a source's one file. */
interface LastFetch {
  /** A fingerprint of the source's settings, without its feeds. The validators apply only while it is the same. */
  fingerprint: string;
  name: string;
  /** The file must be fetched again for a feed that lacks it. */
  sha256?: string;
  conditions: Validators;
}

/** One attempt at a pull: logs in, fetches what is new, and records it. */
export async function pullFrom(context: AttemptContext, place: SourcePlace): Promise<PullSummary> {
  const { summary, announcer, attempt } = context;
  try {
    await ('selection' in place ? pullDirectory(context, place, place.selection) : pullFile(context, place));
  } finally {
    summary.forwarded = await announcer.end(attempt.startedMs);
  }
  return summary;
}

function logIn<T>(
  context: AttemptContext,
  { name: host, account }: FolderPlace | FilePlace,
  tryLogin: () => Promise<T>,
): Promise<T> {
  const advice = 'Apply new credentials, or try now with `quayside run`.';
  return guardLogin(
    context,
    { host, account, advice, isAsked: !context.attempt.scheduled, signal: context.signal },
    tryLogin,
  );
}

async function pullDirectory(context: AttemptContext, place: FolderPlace, selection: FileSelection): Promise<void> {
  const { store, settings, source, history, attempt, signal, trace } = context;
  const afterStall = attempt.previousFailure?.type === 'Stalled';
  const session = await logIn(context, place, () => place.open({ store, signal, afterStall, trace }));
  try {
    const directories = () => knownDirectories(store, source.name);
    const listing = await listSource(session, source, selection, directories, listedNames(history.journal.feeds));
    if (selection.after !== 'keep' && listing.files.size > 0) await noteEmptying(store, source.name, listing.directory);
    context.summary.directory = listing.directory;
    await LocalCopies.use(settings, source, (copies) =>
      new DirectoryFetch(context, selection, session, listing, copies).run(),
    );
  } finally {
    await session.close();
  }
}

/** Fetches a source's one file, unless the place says that it has not changed. */
function pullFile(context: AttemptContext, place: FilePlace): Promise<void> {
  const { store, vault, settings, source, history, signal, progress, summary } = context;
  const key = `${sourceStatePrefix(source.name)}validators.json`;
  const { feed: _feed, feeds: _feeds, ...withoutFeeds } = source;
  const fingerprint = vault.fingerprint(withoutFeeds);
  const feedOf = (name: string) => feedChooser(source)(name) ?? source.name;

  return LocalCopies.use(settings, source, async (copies) => {
    async function receive(fetched?: FetchedFile): Promise<void> {
      if (!fetched) {
        summary.skipped++;
        return;
      }
      const { size, body, validators: conditions } = fetched;
      const name = nameOfFetched(source, fetched);
      if (source.forward) summary.unmatchedRules = unmatchedRules(source, [name]);
      const file = { path: name, feed: feedOf(name), size, modifiedMs: undefined };
      Object.assign(progress, { totalFiles: 1, totalBytes: size ?? 0 });
      const staged = await StagedFile.create(copies.temporaryPath());
      const download = () => pipeline(body, writerTo(staged, progress));
      await new Receiver(context, copies, false).receive(file, staged, download).finally(() => staged.close());
      const sha256 = history.lastRecorded(file.feed, name)?.sha256;
      await store.putJson(key, { fingerprint, name, sha256, conditions } satisfies LastFetch);
    }
    const isRecorded = ({ name, sha256 }: LastFetch) =>
      !sha256 || history.siblingsOf(feedOf(name)).every((feed) => history.lastRecorded(feed, name)?.sha256 === sha256);
    const last = await store.getJson<LastFetch>(key);
    const isKnown =
      last?.fingerprint === fingerprint &&
      isRecorded(last) &&
      (source.local_copy === false || (await copies.writtenMs(last.name)) !== undefined);
    await logIn(context, place, () =>
      place.fetch({ validators: isKnown ? last.conditions : undefined, signal }, receive),
    );
  });
}

/** What arrives during one write goes into the next. */
function writerTo(staged: StagedFile, progress: PullProgress): Writable {
  return new Writable({
    highWaterMark: 2 << 20,
    writev: callbackify(async (writes: { chunk: Buffer }[]) => {
      await staged.write(writes.map(({ chunk }) => chunk));
      progress.bytes = staged.size;
    }),
  });
}
