export { feed } from './feed.js';
export { aggregate, deliver } from './firehose.js';
export { pollShare } from './input.js';
export { pull, scheduledPull } from './pull.js';
export { retention, sweep } from './upkeep.js';
