import { createRequire } from 'node:module';
import { Command } from 'commander';
import { addFeedCommands } from './commands/feed.js';
import { addFirehoseCommands } from './commands/firehose.js';
import { addHistoryCommands } from './commands/history.js';
import { addOperateCommands } from './commands/operate.js';
import { addPullCommands } from './commands/pull.js';
import { addServeCommands } from './commands/serve.js';

/** The files under commands/ only describe commands. Each action imports its own code, so `--help` loads none. */
export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('quayside/package.json') as { version: string };
  const program = new Command('quayside')
    .description('Exchange files with business partners over SFTP, and keep their history.')
    .version(version)
    .showHelpAfterError('Add --help to see the usage.')
    .exitOverride();
  addPullCommands(program);
  addHistoryCommands(program);
  addFeedCommands(program);
  addFirehoseCommands(program);
  addOperateCommands(program);
  addServeCommands(program);
  return program;
}
