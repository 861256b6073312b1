import pLimit from 'p-limit';
import { failureOf, type Failure } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { readFirehose } from '../../jobs/firehose/firehoses.js';
import { targetOf } from '../../jobs/sources/feed-schema.js';
import type { Source } from '../../jobs/sources/schema.js';
import { declaredFeeds } from '../../jobs/sources/source-feeds.js';
import type { Vault } from '../../platform/vault/vault.js';

/** It has either a `result` or a `failure`. */
export interface TargetCheck {
  feed: string;
  target: string;
  result?: string;
  failure?: Failure;
}

/** Tries the target of each feed that has one, and changes nothing there. */
export async function checkTargets(vault: Vault, source: Source): Promise<TargetCheck[]> {
  const checks = await pLimit(8).map(declaredFeeds(source), async ({ name: feed, settings }) => {
    const target = targetOf(settings);
    if (!target) return [];
    try {
      return { feed, target: target.name, result: await target.check(feed, settings, (id) => readFirehose(vault, id)) };
    } catch (error) {
      const { type, message } = failureOf(error);
      return { feed, target: target.name, failure: { type, message: redact(message) } };
    }
  });
  return checks.flat();
}
