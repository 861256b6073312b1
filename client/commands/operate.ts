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
  ).action(async (options: JsonOption) => (await import('../reseal.js')).reseal(options));
}
