/** Workflows, and activities that mostly wait on the network. */
export const MAIN_QUEUE = 'quayside';

/** Activities that fill a core or much memory: each worker runs only a few at a time. */
export const HEAVY_QUEUE = 'quayside-heavy';

/** Tells a draining workflow to look in the bucket again. */
export const WAKE_SIGNAL = 'wake';
