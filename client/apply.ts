import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { checkPgpKeys } from '../adapters/pgp/check-keys.js';
import type { Services } from '../adapters/services.js';
import { checkConnectionSettings } from '../adapters/sftp/check-connection.js';
import { listSources, putSource, removeSource } from '../adapters/sources.js';
import { pullScheduleId } from '../adapters/temporal/pulls.js';
import { removeSchedule, setSchedule } from '../adapters/temporal/schedules.js';
import { failureOf, QuaysideError } from '../domain/failures.js';
import type { Source } from '../domain/schemas/source.js';
import type { JsonOption } from './commands/define.js';
import { loadConfigFile } from './config/load-config-file.js';
import { printResult, table } from './output.js';
import { withServices } from './with-services.js';

interface ApplyOptions extends JsonOption {
  dryRun?: boolean;
  prune?: boolean;
}

interface SourceChange {
  source: string;
  change: 'created' | 'updated' | 'unchanged' | 'removed' | 'kept';
  /** The names of the settings that differ, never their values. */
  settings: string[];
}

export async function apply(fileName: string | undefined, options: ApplyOptions): Promise<void> {
  const wanted = await loadConfigFile(fileName);
  for (const source of wanted) await checkKeys(source);
  const changes = await withServices(async (services) => {
    const stored = new Map((await listSources(services.vault)).map((source) => [source.name, source]));
    const planned = wanted.map((source) => planChange(stored.get(source.name), source));
    const others = [...stored.keys()].filter((name) => !wanted.some((source) => source.name === name));
    if (!options.dryRun) {
      await pLimit(4).map(wanted, (source) => save(services, source));
      for (const name of options.prune ? others : []) {
        await removeSchedule(services.temporal, pullScheduleId(name));
        await removeSource(services.vault, name);
      }
    }
    return [
      ...planned,
      ...others.map((source): SourceChange => ({ source, change: options.prune ? 'removed' : 'kept', settings: [] })),
    ];
  });
  printResult(options, changes, () => [
    ...table(
      ['SOURCE', 'CHANGE', 'SETTINGS'],
      changes.map(({ source, change, settings }) => [
        source,
        change === 'kept' ? 'kept (not in the file; --prune removes it)' : change,
        settings.join(', '),
      ]),
    ),
    ...(options.dryRun ? ['This was a dry run: nothing was changed.'] : []),
  ]);
}

async function checkKeys({ name, sftp, pgp }: Source): Promise<void> {
  try {
    if (sftp) checkConnectionSettings(sftp);
    if (pgp) await checkPgpKeys(pgp);
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `${name}: ${failureOf(error).message}`);
  }
}

function planChange(stored: Source | undefined, wanted: Source): SourceChange {
  if (!stored) return { source: wanted.name, change: 'created', settings: [] };
  const settings = differences(stored, JSON.parse(JSON.stringify(wanted)), []);
  return { source: wanted.name, change: settings.length > 0 ? 'updated' : 'unchanged', settings };
}

function differences(before: unknown, after: unknown, path: string[]): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isSection(before) || !isSection(after)) return [path.join('.')];
  return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], [...path, key]));
}

const isSection = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The schedule is set even for an unchanged source, so that `apply` also restores those of a new Temporal. */
async function save({ temporal, vault }: Services, source: Source): Promise<void> {
  const { name, schedule } = source;
  const scheduleId = pullScheduleId(name);
  await putSource(vault, source);
  if (!schedule) return removeSchedule(temporal, scheduleId);
  await setSchedule(temporal, {
    scheduleId,
    timing: schedule.cron ? { cron: schedule.cron, timezone: schedule.timezone } : { everyMs: schedule.every ?? 0 },
    workflowType: 'scheduledPull',
    args: [name],
    summary: `Pull ${name} unless it is being pulled`,
    subject: { source: name },
  });
}
