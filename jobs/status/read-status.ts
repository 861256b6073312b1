import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { timestampOf } from '../../domain/layout.js';
import { readPartnerQueues } from '../../platform/partner-queues.js';
import { durationSetting } from '../../platform/schemas/duration.js';
import type { StoreServices } from '../../platform/services.js';
import type { Settings } from '../../platform/settings.js';
import { progressLimitMsOf } from '../firehose/delivery/progress.js';
import { listStatuses } from '../firehose/status.js';
import { listSources } from '../sources/stored-sources.js';
import { feedReports } from './feed-reports.js';
import { findProblems } from './problems.js';
import { readerProblems } from './reader-problems.js';
import { findRetries } from './retries.js';
import type { Status } from './schema.js';
import { plansOf, sourceStatus } from './source-status.js';
import { storeProblems, vaultProblems } from './storage-problems.js';
import { addLinks } from './temporal-links.js';
import { viewTemporal, type TemporalView } from './temporal-view.js';

export const lagLimitMsOf = (settings: Settings): number => durationSetting(settings, 'QUAYSIDE_LAG_LIMIT', '15m');

/**
 * Reads the whole status. Without `temporal`, or while it is down, the status has only what the bucket knows. With
 * `isRecentEnough`, a table check from the last few minutes may be reused.
 */
export async function readStatus(services: StoreServices, temporal?: Client, isRecentEnough = false): Promise<Status> {
  const { settings, store, vault } = services;
  // Taken first, so that a slow reading makes nothing look late.
  const at = timestampOf(Date.now());
  const listing = listSources(vault);
  const queues = readPartnerQueues(store, progressLimitMsOf(settings));
  const [declared, view, recorded, feeds, firehoses, ofReaders, ofStore, ofVault] = await Promise.all([
    listing,
    listing.then((all): TemporalView | Promise<TemporalView> =>
      temporal ? viewTemporal(temporal, all) : { problems: [] },
    ),
    listing.then((all) => pLimit(16).map(all, (source) => sourceStatus(services, source, queues))),
    listing.then((all) => feedReports(services, all, isRecentEnough)),
    listStatuses(services),
    readerProblems(services),
    vaultProblems(vault),
    storeProblems(store),
    queues,
  ]);
  const facts = {
    at,
    sources: declared.map((source, index) => ({ ...recorded[index]!, ...plansOf(source, view) })),
    feeds,
    firehoses,
  };
  const status = {
    problems: [...ofStore, ...view.problems, ...ofReaders, ...ofVault, ...findProblems(facts, lagLimitMsOf(settings))],
    retrying: findRetries(facts),
    ...facts,
  };
  if (temporal) await addLinks(status, temporal, settings.env);
  return status;
}
