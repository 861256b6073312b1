import type { Status } from '../jobs/status/schema.js';

/** What the page last read. Panels look here when they open, since a button may be older than the last refresh. */
export const shown: { status?: Status } = {};
