import type { Cases } from '../bench.js';
import { folderCases } from './folder.js';
import { s3Cases } from './s3.js';

export const cases: Cases = { ...s3Cases, ...folderCases };
