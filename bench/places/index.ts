import type { Cases } from '../bench.js';
import { folderCases } from './folder.js';
import { ftpCases } from './ftp.js';
import { s3Cases } from './s3.js';

export const cases: Cases = { ...ftpCases, ...s3Cases, ...folderCases };
