import type { Cases } from '../bench.js';
import { formats } from './formats.js';
import { firehose, http, postgres } from './loads.js';
import { csv, large, typed } from './second-version.js';

export const cases: Cases = { csv, typed, large, formats, postgres, http, firehose };
