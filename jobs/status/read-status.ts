import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { timestampOf } from '../../domain/layout.js';
import { readPartnerQueues } from '../../platform/partner-queues.js';
import { durationSetting } from '../../platform/schemas/duration.js';
import type { StoreServices } from '../../platform/services.js';
import type { Environment, Settings } from '../../platform/settings.js';
import { progressLimitMsOf } from '../firehose/delivery/progress.js';
import { listStatuses } from '../firehose/status.js';
import { listSources } from '../sources/stored-sources.js';
import { feedReports } from './feed-reports.js';
import { findProblems } from './problems.js';
import { readerProblems } from './reader-problems.js';
import type { Status } from './schema.js';
import { plansOf, sourceStatus, type LinkMaker } from './source-status.js';
import { storeProblems, vaultProblems } from './storage-problems.js';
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
  const linkTo = linkMaker(settings.env, temporal);
  const listing = listSources(vault);
  const queues = readPartnerQueues(store, progressLimitMsOf(settings));
  const [declared, view, recorded, feeds, firehoses, ofReaders, ofStore, ofVault] = await Promise.all([
    listing,
    listing.then((all): TemporalView | Promise<TemporalView> =>
      temporal ? viewTemporal(temporal, all) : { problems: [] },
    ),
    listing.then((all) => pLimit(16).map(all, (source) => sourceStatus(services, source, linkTo, queues))),
    listing.then((all) => feedReports(services, all, linkTo, isRecentEnough)),
    listStatuses(services),
    readerProblems(services),
    vaultProblems(vault),
    storeProblems(store),
    queues,
  ]);
  const facts = {
    at,
    sources: declared.map((source, index) => ({ ...recorded[index]!, ...plansOf(source, view, linkTo) })),
    feeds,
    firehoses: firehoses.map((firehose) => ({ ...firehose, url: linkTo(`deliver/${firehose.id}`) })),
  };
  return {
    problems: [...ofStore, ...view.problems, ...ofReaders, ...ofVault, ...findProblems(facts, lagLimitMsOf(settings))],
    ...facts,
  };
}

function linkMaker({ TEMPORAL_UI_URL: base }: Environment, temporal: Client | undefined): LinkMaker {
  if (!temporal || !base || !/^https?:\/\//.test(base)) return () => undefined;
  const workflows = `${base.replace(/\/$/, '')}/namespaces/${encodeURIComponent(temporal.options.namespace)}/workflows`;
  return (workflowId, runId) => `${workflows}/${encodeURIComponent(workflowId)}${runId ? `/${runId}/history` : ''}`;
}
