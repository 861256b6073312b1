export { aggregate } from './aggregate.js';
export { deliver } from './deliver.js';
