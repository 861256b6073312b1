import { listSource } from '../../activities/pull/list-source.js';
import { Ledger } from '../../adapters/history/ledger.js';
import type { StoreServices } from '../../adapters/services.js';
import { openSession } from '../../adapters/sftp/open-session.js';
import type { SessionOptions } from '../../adapters/sftp/session-types.js';
import { getSource, requirePullable } from '../../adapters/sources.js';
import { replacingPins, storedPins } from '../../adapters/store/host-key-pins.js';
import { timestampOf } from '../../domain/layout.js';
import { chooseFiles, isKnownUnchanged, type WantedFile } from '../../domain/pull/choose-files.js';
import { formatBytes } from '../../domain/quantities.js';
import type { SftpSettings, Source } from '../../domain/schemas/source.js';
import type { JsonOption } from '../commands/define.js';
import { interruption } from '../interruption.js';
import { printResult, table } from '../output.js';
import { withStore } from '../with-services.js';
import { withDebugLog } from './debug-log.js';

interface CheckOptions extends JsonOption {
  acceptHostKey?: boolean;
  debugLog?: string;
}

/** Shows what a run would do, and fetches nothing. */
export function check(name: string, options: CheckOptions): Promise<void> {
  return withStore(async (services) => {
    const source = await getSource(services.vault, name);
    requirePullable(source);
    const { sftp, url = '' } = source;
    if (!sftp) return checkUrl(source, url, options);
    const pins = (options.acceptHostKey ? replacingPins : storedPins)(services.store);
    const found = await withDebugLog(options.debugLog, (trace) =>
      look(services, source, sftp, { pins, trace, signal: interruption() }),
    );
    printResult(options, found, ({ hostKey, directory, files, unreadable }) => [
      `Host key:  ${hostKey.type} ${hostKey.fingerprint}`,
      `Directory: ${directory}`,
      ...table(
        ['FILE', 'SIZE', 'MODIFIED', 'FEED', 'A RUN WOULD'],
        files.map(({ path, size, modified, feed, action }) => [
          path,
          size && formatBytes(size),
          modified,
          feed,
          action,
        ]),
      ),
      ...unreadable.map(({ path, reason }) => `Unreadable: ${path}: ${reason}`),
    ]);
  });
}

async function look({ store }: StoreServices, source: Source, sftp: SftpSettings, options: SessionOptions) {
  const session = await openSession(sftp, options);
  const { directory, files, unreadable } = await listSource(session, source, sftp).finally(() => session.close());
  const ledger = new Ledger(store, source.name);
  await ledger.refresh();
  const { ready, notReady } = chooseFiles(source, sftp, files, Date.now());
  const isSkipped = (file: WantedFile) =>
    sftp.incremental && isKnownUnchanged(sftp, file, ledger.feeds.get(file.feed)?.files.get(file.path));
  const row = ({ path, size, modifiedMs, feed }: WantedFile, action: string) => ({
    path,
    size,
    modified: modifiedMs && timestampOf(modifiedMs),
    feed,
    action,
  });
  const rows = [
    ...ready.map((file) => row(file, isSkipped(file) ? 'skip' : 'fetch')),
    ...notReady.map((file) => row(file, 'wait')),
  ];
  return { hostKey: session.hostKey, directory, files: rows, unreadable };
}

async function checkUrl({ headers = {} }: Source, url: string, options: JsonOption): Promise<void> {
  const { withHttpDownload } = await import('../../adapters/http-download.js');
  const found = await withHttpDownload({ url, headers, conditions: {}, signal: interruption() }, async (response) => ({
    host: new URL(url).host,
    status: response.status,
    contentType: response.header('content-type'),
  }));
  printResult(options, found, ({ host, status, contentType }) => [
    `${host} answers ${status}, with ${contentType ?? 'no content type'}`,
  ]);
}
