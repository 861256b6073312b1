export * from './feed/index.js';
export * from './firehose/index.js';
export { sweep } from './sweep.js';
