import type { RunStart } from '../../api/replies.js';
import { readSettings, requireInstallation } from '../../platform/settings.js';
import { withUnappliedNotice } from '../config/unapplied-notice.js';
import { interruption } from '../interruption.js';
import { apiOnSameServers } from '../library/home-api.js';
import { Quayside } from '../library/quayside.js';
import { printResult, type JsonOption } from '../output.js';
import { userName } from '../user.js';

type RunOptions = JsonOption & { detach?: boolean };

const API_TIMEOUT_MS = 5_000;

export async function run(source: string, options: RunOptions): Promise<void> {
  requireInstallation();
  // From here on, Ctrl-C must not end the process and leave the pull running.
  interruption();
  // Loading Temporal's client takes as long as a small pull, so a running API is asked to start the pull first. If the
  // API refuses, this command tries by itself, and reports the same error.
  const url = await apiOnSameServers();
  const api = url
    ? new Quayside({ url, token: readSettings().adminToken, user: userName(), timeoutMs: API_TIMEOUT_MS })
    : undefined;
  const start = await api?.run(source).catch(() => undefined);
  return withUnappliedNotice(followOrDetach(source, api, start, options));
}

/** `start` is the pull, if the `api` has started or joined one. */
async function followOrDetach(
  source: string,
  api: Quayside | undefined,
  start: RunStart | undefined,
  options: RunOptions,
) {
  if (options.detach) return reportStart(source, start ?? (await startHere(source)), options);
  try {
    await (await import('./follow-run.js')).followRun(source, start?.run_id, options);
  } catch (error) {
    // Ctrl-C may have come before Temporal's client was loaded, so the API must cancel the pull.
    if (interruption().aborted && start?.started) await api?.cancel(source).catch(() => {});
    throw error;
  }
}

async function startHere(source: string) {
  const [{ withServices }, { startRun }] = await Promise.all([
    import('../with-services.js'),
    import('../../jobs/pull/operate.js'),
  ]);
  return withServices((services) => startRun(services, source));
}

function reportStart(source: string, { id, run_id, started }: RunStart, options: JsonOption) {
  if (!started) process.stderr.write(`${source} is being pulled already\n`);
  printResult(options, { id, run_id, started }, () => [id]);
}
