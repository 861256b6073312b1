/** Workflows, and activities that mostly wait on the network. */
export const MAIN_QUEUE = 'quayside';

/** Activities that fill a core or much memory: each worker runs only a few at a time. */
export const HEAVY_QUEUE = 'quayside-heavy';

/** Tells a draining workflow to look in the bucket again. */
export const WAKE_SIGNAL = 'wake';

/** Tells an input's workflow that its settings have changed, or that a person has asked for a run. */
export const POLL_SIGNAL = 'poll';

/** An activity's result when its partner is at the concurrency limit. The workflow retries later. */
export interface NoTurn {
  waitMs: number;
}

/** What Temporal's UI can filter our workflows by. All are keywords. */
export const SEARCH_ATTRIBUTE_OF = { source: 'QuaysideSource', feed: 'QuaysideFeed', firehose: 'QuaysideFirehose' };
export const SEARCH_ATTRIBUTES = Object.values(SEARCH_ATTRIBUTE_OF);
