import type { Cases } from '../bench.js';
import { apply } from './apply.js';
import { events } from './events.js';
import { fleet } from './fleet.js';
import { longHistory } from './long-history.js';
import { recordLife } from './record-life.js';
import { requestCounts } from './request-counts.js';
import { smallFiles } from './small-files.js';
import { startUp } from './start-up.js';

export const cases: Cases = {
  'start-up': startUp,
  apply,
  events,
  fleet,
  'long-history': longHistory,
  'record-life': recordLife,
  'request-counts': requestCounts,
  'small-files': smallFiles,
};
