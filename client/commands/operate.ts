import type { Command } from 'commander';
import { defineReport, type JsonOption } from './define.js';

export function addOperateCommands(program: Command): void {
  program.commandsGroup('Operate:');
  defineReport(program, 'status', 'Show the sources, feeds and firehoses, and what is wrong', 'quayside status --json')
    .option('--check', 'exit with status 1 if anything is wrong')
    .action(async (options: JsonOption) => (await import('../status.js')).status(options));

  defineReport(
    program,
    'reseal',
    'Seal stored credentials with a new QUAYSIDE_SECRET_KEY',
    'QUAYSIDE_SECRET_KEY=$NEW QUAYSIDE_OLD_SECRET_KEYS=$OLD quayside reseal',
  )
    .option('--lost-key', 'go on without the old key; sources and firehoses must then be entered again')
    .action(async (options: JsonOption) => (await import('../reseal.js')).reseal(options));

  defineReport(
    program,
    'backup <dir>',
    "Copy one moment's state of the bucket to a new folder",
    'quayside backup backups/monday',
  )
    .option('--wait <duration>', 'how long to wait for a moment in which nothing changes', '10m')
    .action(async (dir: string, options: JsonOption & { wait: string }) =>
      (await import('../backup.js')).backup(dir, options),
    );

  defineReport(program, 'restore <dir>', 'Fill an empty bucket from a backup', 'quayside restore backups/monday')
    .option('--dry-run', 'only check that the backup is whole')
    .action(async (dir: string, options: JsonOption) => (await import('../backup.js')).restore(dir, options));
}
