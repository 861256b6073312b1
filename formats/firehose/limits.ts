export const MB = 1_000_000;
export const MAX_JSON_REQUEST_BYTES = 16 * MB;
export const MAX_NESTING = 64;
/** The most top-level fields in one message, and the most columns in one CSV file. */
export const MAX_FIELDS = 2_000;
export const MAX_FIREHOSES_PER_REQUEST = 20;
export const MAX_IDEMPOTENCY_KEY_LENGTH = 255;
const HOUR_MS = 3_600_000;

/** How long an idempotency key is honoured. Our own retries may come after a long outage, and their keys are few. */
export const KEY_LIFE_MS = { http: 2 * HOUR_MS, internal: 30 * 24 * HOUR_MS };

export const MOST_PREVIEW_ROWS = 10_000;
