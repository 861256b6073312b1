import pLimit from 'p-limit';
import * as pulls from '../../jobs/pull/operate.js';
import { getSource, listSources } from '../../jobs/sources/stored-sources.js';
import { openStoreServices } from '../../worker/open-services.js';
import { printResult, table, type JsonOption } from '../output.js';
import { commandLog, recordAfterwards, withServices, withTemporal } from '../with-services.js';

export async function changeSchedule(action: pulls.ScheduleAction, source: string, options: JsonOption): Promise<void> {
  await withTemporal(
    async (temporal) =>
      printResult(options, await pulls.changeSchedule(temporal, action, source), ({ schedule }) => [
        `${source}: ${schedule}`,
      ]),
    { servers: ['temporal'] },
  );
  await recordAfterwards({ type: action === 'trigger' ? 'run' : action, subject: source, about: 'source' });
}

export function listSchedules(options: JsonOption): Promise<void> {
  return withServices(async ({ temporal, vault }) => {
    const schedules = await pLimit(8).map(await listSources(vault), async ({ name, schedule }) => {
      const state = schedule && (await pulls.describeSchedule(temporal, name));
      return state ? [{ source: name, when: pulls.describeTiming(schedule), ...state }] : [];
    });
    printResult(options, schedules.flat(), (rows) =>
      table(
        ['SOURCE', 'WHEN', 'STATE', 'NEXT RUN'],
        rows.map(({ source, when, paused, next }) => [source, when, paused ? 'paused' : 'active', next]),
      ),
    );
  });
}

export function cancel(source: string, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal, settings) => {
    const result = await pulls.cancelPull(temporal, source);
    // Looked up last: the source of a `download` is not stored, and a cancel must work while the bucket is down.
    if (!result.cancelled && !result.ended)
      await getSource((await openStoreServices(settings, commandLog(settings))).vault, source);
    printResult(options, result, ({ cancelled, ended }) => {
      const why = ended ? `the pull ${ended} before it could be cancelled` : 'no pull is running';
      return [`${source}: ${cancelled ? 'cancelled' : why}`];
    });
    if (result.cancelled) await recordAfterwards({ type: 'cancel', subject: source, about: 'source' });
  });
}
