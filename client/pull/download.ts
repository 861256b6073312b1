import { placeOfSource } from '../../jobs/sources/schema.js';
import { createLog } from '../../platform/log.js';
import { printResult, type JsonOption } from '../output.js';
import { withServices } from '../with-services.js';
import { withDebugLog } from './debug-log.js';
import { describePull, ProgressView, pullReport, requireAllFiles } from './follow-pull.js';
import { sourceFromEnvironment } from './source-from-environment.js';

const loadWorker = () => import('./pull-here.js');

export async function download(options: JsonOption & { debugLog?: string }): Promise<void> {
  const source = await sourceFromEnvironment(process.env);
  await placeOfSource(source)?.checkSettings?.();
  const view = new ProgressView(false);
  const summary = await withDebugLog(options.debugLog, (trace) =>
    withServices(async (services) => (await loadWorker()).pullHere(services, { source, view, trace }), {
      makeLog: ({ env }) => createLog(env, 'text', (line) => view.write(line)),
      preload: loadWorker,
      mayInstall: true,
    }),
  );
  printResult(options, pullReport(summary), () => [describePull(summary)]);
  requireAllFiles(summary);
}
