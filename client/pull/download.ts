import { createLog } from '../../adapters/log.js';
import { checkConnectionSettings } from '../../adapters/sftp/check-connection.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { withServices } from '../with-services.js';
import { withDebugLog } from './debug-log.js';
import { ProgressView } from './progress-view.js';
import { sourceFromEnvironment } from './source-from-environment.js';
import { describePull, pullReport, requireAllFiles } from './summary.js';

const loadWorker = () => import('./pull-here.js');

export async function download(options: JsonOption & { debugLog?: string }): Promise<void> {
  const source = await sourceFromEnvironment(process.env);
  if (source.sftp) checkConnectionSettings(source.sftp);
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
