import { InvalidArgumentError, Option, type Command } from 'commander';
import { RESULT_KINDS } from '../../domain/layout.js';
import type { DiffChoice } from '../../jobs/past/change-reports.js';
import type { JsonOption } from '../output.js';
import { defineCommand, defineReport } from './define.js';

export function addHistoryCommands(program: Command): void {
  program.commandsGroup('History:');
  defineReport(
    program,
    'history <feed>',
    "List a feed's versions, or the changes of one record, oldest first",
    'quayside history italy_galbani/products --limit 10',
  )
    .option('--limit <count>', 'only the newest few', positiveInteger)
    .option(
      '--key <field=value>',
      "show this record's life; repeat it for a key of several fields",
      (pair: string, earlier?: string[]) => [...(earlier ?? []), pair],
    )
    .action(async (feed: string, { key, ...options }: JsonOption & { key?: string[] }) =>
      key
        ? (await import('../record-life.js')).recordLife(feed, { key, ...options })
        : (await import('../history.js')).history(feed, options),
    );

  defineReport(
    program,
    'diff <feed>',
    'Show the changes between two versions; by default, what a held version would do',
    'quayside diff italy_galbani/products --from 2027-01-01 --to 2027-01-31',
  )
    .option('--from <time>', 'the version that was current at this time, instead of what is loaded')
    .option('--to <time>', 'the version that was current at this time, instead of the held or newest one')
    .action(async (feed: string, options: DiffChoice<string> & JsonOption) =>
      (await import('../feed/diff.js')).diff(feed, options),
    );

  defineReport(
    program,
    'files <source>',
    'List every file that a source has received, oldest first',
    'quayside files acme --name 2027-01 --limit 20',
  )
    .option('--name <text>', 'only names that contain this; * stands for any text')
    .option('--limit <count>', 'only the newest few', positiveInteger)
    .action(async (source: string, options: JsonOption) => (await import('../history.js')).files(source, options));

  defineCommand(
    program,
    'get <feed>',
    'Write one version of a feed to standard output',
    'quayside get italy_galbani/products --stage updated --at 2027-01-02',
  )
    .addOption(
      new Option('--stage <stage>', 'which form of the version')
        .choices(['raw', 'json', ...RESULT_KINDS])
        .default('json'),
    )
    .option('--at <time>', 'the version that was current at this time, or `now`; the newest by default')
    .action(async (feed: string, options: { stage: 'json' }) => (await import('../history.js')).get(feed, options));

  defineReport(
    program,
    'forget <feed>',
    "Remove a feed's old versions from every stage, after showing what will go",
    'quayside forget acme/products --before 2027-01-01 --dry-run',
  )
    .requiredOption('--before <time>', 'a time, or an age such as 90d; a date means its start')
    .option('--dry-run', 'only show what would be removed')
    .option('--yes', 'do not ask; needed where there is no terminal')
    .action(async (feed: string, options: JsonOption & { before: string }) =>
      (await import('../forget.js')).forget(feed, options),
    );

  defineCommand(
    program,
    'events',
    'Show what happened and who did it, oldest first',
    'quayside events --since 2h --follow',
  )
    .option('--since <time>', 'every event from this time on, or of this last duration')
    .option('--follow', 'go on, and print new events as they happen')
    .option('--subject <pattern>', 'only the events of this source, feed or firehose; * stands for any text')
    .option('--type <pattern>', 'only the events of this type, such as version.*')
    .option('--by <pattern>', 'only what this person or token did, such as token:support')
    .addOption(
      new Option('--limit <count>', 'how many of the newest; 100 by default')
        .argParser(positiveInteger)
        .conflicts('since'),
    )
    .option('--json', 'print one JSON object on each line')
    .action(async (options: JsonOption) => (await import('../events.js')).events(options));
}

function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}
