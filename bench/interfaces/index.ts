import type { Cases } from '../bench.js';
import { help } from './help.js';
import { readLarge, readRecords, readSmall } from './history.js';
import { pullEveryWay } from './pull.js';

export const cases: Cases = {
  help,
  'pull-one': pullEveryWay('one'),
  'pull-mixed': pullEveryWay('mixed'),
  'read-small': readSmall,
  'read-large': readLarge,
  'read-records': readRecords,
};
