import type { Cases } from '../bench.js';
import { fleet } from './fleet.js';
import { longHistory } from './long-history.js';

export const cases: Cases = { fleet, 'long-history': longHistory };
