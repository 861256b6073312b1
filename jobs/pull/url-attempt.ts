import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { callbackify } from 'node:util';
import { extension as extensionOfType } from 'mime-types';
import type { PullProgress } from '../../domain/pull-run.js';
import { withHttpDownload } from '../../platform/http/download.js';
import { sourceStatePrefix } from '../history/source-journal.js';
import { extensionOf, feedChooser } from '../sources/source-feeds.js';
import type { AttemptContext } from './attempt-context.js';
import { LocalCopies } from './local-copies.js';
import { logIn } from './log-in.js';
import { Receiver } from './receiver.js';
import { StagedFile } from './staged-file.js';

interface Validators {
  /** Of the request and feeds that they hold for. */
  fingerprint: string;
  name: string;
  conditions: Record<string, string>;
}

const DATA_EXTENSION = /\.(csv|tsv|txt|xlsx|xml|json|jsonl|ndjson|gz|zip|pgp|gpg|asc)$/i;

/** Fetches a source's one URL, unless the server says that it has not changed. */
export function pullFromUrl(context: AttemptContext, url: string): Promise<void> {
  const { store, vault, settings, source, signal, progress, summary } = context;
  const validatorsKey = `${sourceStatePrefix(source.name)}validators.json`;
  const fingerprint = vault.fingerprint(source);

  return LocalCopies.use(settings.inputsDir, source, async (copies) => {
    const known = await store.getJson<Validators>(validatorsKey);
    const isKnown = known?.fingerprint === fingerprint && (await copies.writtenMs(known.name)) !== undefined;
    const request = { url, headers: source.headers ?? {}, conditions: isKnown ? known.conditions : {}, signal };

    const fetchFile = () =>
      withHttpDownload(request, async ({ status, header }, body) => {
        if (status === 304) {
          summary.skipped++;
          return;
        }
        // A URL's path may be a secret, so the file is named after the source.
        const name = source.name + extensionFor(url, header('content-type'));
        const size = header('content-encoding') ? undefined : Number(header('content-length')) || undefined;
        const file = {
          path: name,
          feed: feedChooser(source)(name) ?? source.name,
          size,
          modifiedMs: undefined,
        };
        Object.assign(progress, { totalFiles: 1, totalBytes: size ?? 0 });
        const staged = await StagedFile.create(copies.temporaryPath());
        const download = () => pipeline(body, writerTo(staged, progress));
        await new Receiver(context, copies, false).receive(file, staged, download).finally(() => staged.close());
        const [etag, modified] = [header('etag'), header('last-modified')];
        const conditions = {
          ...(etag && { 'if-none-match': etag }),
          ...(modified && { 'if-modified-since': modified }),
        };
        await store.putJson(validatorsKey, { fingerprint, name, conditions } satisfies Validators);
      });
    await logIn(context, new URL(url).host, [url, source.headers], fetchFile);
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

function extensionFor(url: string, contentType: string | undefined): string {
  const fromPath = extensionOf(new URL(url).pathname);
  const fromType = `.${extensionOfType(contentType ?? '') || ''}`;
  return [fromPath, fromType].find((extension) => DATA_EXTENSION.test(extension)) ?? fromPath;
}
