import type { Cases } from '../bench.js';
import { csv, large, typed } from './second-version.js';

export const cases: Cases = { csv, typed, large };
