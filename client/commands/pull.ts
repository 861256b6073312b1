import type { Command } from 'commander';
import type { JsonOption } from '../output.js';
import { defineCommand, defineReport } from './define.js';

const DEBUG_LOG = ['--debug-log <file>', 'append a trace of the session, without secrets, to a file'] as const;

export function addPullCommands(program: Command): void {
  program.commandsGroup('Pull:');
  defineReport(
    program,
    'download',
    'Pull one directory, described by environment variables; needs nothing running',
    'SFTP_HOST=sftp.example.com SFTP_USERNAME=galbani SFTP_PASSWORD=… BUSINESS_UNIT=italy_galbani quayside download',
  )
    .option(...DEBUG_LOG)
    .action(async (options: JsonOption) => (await import('../pull/download.js')).download(options));

  defineReport(
    program,
    'init',
    'Write a starter quayside.yaml, its JSON Schema and a .env into this folder',
    'quayside init',
  ).action(async (options: JsonOption) => (await import('../init.js')).init(options));

  defineReport(
    program,
    'apply [file]',
    'Validate quayside.yaml, store its sources, firehoses and receivers, and set their schedules',
    'quayside apply --dry-run',
  )
    .option('--dry-run', 'show the changes and make none')
    .option(
      '--prune',
      'remove the sources, receivers and declared firehoses that the file lacks; sources keep their history',
    )
    .action(async (file: string | undefined, options: JsonOption) =>
      (await import('../apply.js')).apply(file, options),
    );

  defineReport(
    program,
    'check <source>',
    "Try the partner and each feed's target, and show the files that a run would take; or try a firehose's partner",
    'quayside check italy_galbani',
  )
    .option('--accept-host-key', "replace the pinned host key with the server's current key")
    .option(...DEBUG_LOG)
    .action(async (source: string, options: JsonOption) => (await import('../pull/check.js')).check(source, options));

  defineReport(
    program,
    'run <source>',
    'Pull a source on the workers and follow it, transform and load included',
    'quayside run italy_galbani',
  )
    .option('--detach', "print the workflow's id and return")
    .action(async (source: string, options: JsonOption) => (await import('../pull/run.js')).run(source, options));

  const operate = () => import('../pull/operate.js');
  defineReport(program, 'cancel <source>', "Cancel a source's running pull", 'quayside cancel italy_galbani').action(
    async (source: string, options: JsonOption) => (await operate()).cancel(source, options),
  );

  const schedule = defineCommand(
    program,
    'schedule',
    "List, pause, resume or trigger sources' schedules",
    'quayside schedule list',
  );
  defineReport(schedule, 'list', 'Show each schedule and its next run', 'quayside schedule list').action(
    async (options: JsonOption) => (await operate()).listSchedules(options),
  );
  const actions = [
    ['pause', 'Start no more scheduled runs'],
    ['resume', 'Start scheduled runs again'],
    ['trigger', 'Start a scheduled run now'],
  ] as const;
  for (const [action, description] of actions) {
    defineReport(schedule, `${action} <source>`, description, `quayside schedule ${action} italy_galbani`).action(
      async (source: string, options: JsonOption) => (await operate()).changeSchedule(action, source, options),
    );
  }
}
