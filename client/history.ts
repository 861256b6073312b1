import { pipeline } from 'node:stream/promises';
import { timestampInKey } from '../domain/layout.js';
import { formatBytes } from '../domain/text.js';
import { openVersion, type Form } from '../jobs/history/find-versions.js';
import { parseTime } from '../jobs/history/parse-time.js';
import { findVersions } from '../jobs/past/version-list.js';
import type { Arrival, ReceivedFiles, Version } from '../jobs/past/version-reports.js';
import { interruption } from './interruption.js';
import { printNotice, printResult, table, type JsonOption } from './output.js';
import { withStore } from './with-services.js';

export function history(feed: string, options: JsonOption & { limit?: number }): Promise<void> {
  return withStore(async ({ store }) =>
    printResult(options, await findVersions(store, feed, options), (versions) =>
      table(
        [...ARRIVAL_COLUMNS, 'STATE', 'RECORDS', 'CREATED', 'UPDATED', 'DELETED', 'ERRORS', 'STAGES', 'SHA-256'],
        versions.map((version) => [...arrivalCells(version), ...fateCells(version), version.sha256]),
      ),
    ),
  );
}

const ARRIVAL_COLUMNS = ['VERSION', 'FILE', 'SIZE', 'MODIFIED', 'ORIGIN', 'BY'];

function arrivalCells({ at, name, size, modified, origin, replay_of, by }: Arrival) {
  return [at, name, formatBytes(size), modified, replay_of ? `replay of ${replay_of}` : origin, by];
}

function fateCells({ state, counts, stages }: Version) {
  const { records, created, updated, deleted, errors } = counts ?? {};
  const shown = stages.includes('created')
    ? [...stages.filter((stage) => stage === 'raw' || stage === 'json'), 'result']
    : stages;
  return [state.replace('_', ' '), records, created, updated, deleted, errors, shown.join(',')];
}

export function files(source: string, options: JsonOption & { name?: string; limit?: number }): Promise<void> {
  const { name, limit = Infinity } = options;
  return withStore(async (services) => {
    const { receivedFiles } = await import('../jobs/past/received-files.js');
    let found: ReceivedFiles['files'] = [];
    let after: string | undefined;
    do {
      const page = await receivedFiles(services, source, { name, limit: limit - found.length, after });
      [found, after] = [found.concat(page.files), page.next];
    } while (after && found.length < limit);
    printResult(options, found.reverse(), (all) =>
      table(
        [...ARRIVAL_COLUMNS, 'FEED'],
        all.map((file) => [...arrivalCells(file), file.feed]),
      ),
    );
  });
}

export function get(feed: string, { stage, at }: { stage: Form; at?: string }): Promise<void> {
  const until = at === undefined ? undefined : parseTime(at);
  return withStore(async ({ store }) => {
    const { key, body } = await openVersion(store, feed, stage, until);
    const version = timestampInKey(key);
    if (until && version !== until) printNotice([`${feed}: this is the version ${version}`]);
    await pipeline(body, process.stdout, { end: false, signal: interruption() });
  });
}
