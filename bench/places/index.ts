import type { Cases } from '../bench.js';

export const cases: Cases = {};
