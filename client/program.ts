import { Command } from 'commander';
import { VERSION } from '../platform/settings.js';
import { addFeedCommands } from './commands/feed.js';
import { addFirehoseCommands } from './commands/firehose.js';
import { addHistoryCommands } from './commands/history.js';
import { addOperateCommands, addServeCommands } from './commands/operate.js';
import { addPullCommands } from './commands/pull.js';

/** The files under commands/ only describe commands. Each action imports its own code, so `--help` loads none. */
export function createProgram(): Command {
  const program = new Command('quayside')
    .description(
      'Exchange files with business partners over SFTP, FTPS, S3 and shared folders, and keep their history.',
    )
    .version(VERSION)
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
