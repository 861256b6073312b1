export { pollShare } from './delta-sharing/poll-share.js';
export * from './feed/index.js';
export * from './firehose/index.js';
export { pull } from './pull/pull.js';
export { scheduledPull } from './pull/scheduled-pull.js';
export { retention } from './retention.js';
export { sweep } from './sweep.js';
