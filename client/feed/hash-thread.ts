import { parentPort, workerData } from 'node:worker_threads';
import { readLocalFile } from '../../jobs/history/local-file.js';

const { size, sha256 } = await readLocalFile(workerData as string);
parentPort?.postMessage({ size, sha256 });
