import { Option, type Command } from 'commander';
import type { JsonOption } from '../output.js';
import { defineCommand, defineReport } from './define.js';

export function addServeCommands(program: Command): void {
  const serve = (parts: { worker?: true; api?: true }) => async () => (await import('../serve.js')).serve(parts);
  program.commandsGroup('Serve:');
  defineCommand(
    program,
    'up',
    'Run a worker and the HTTP API, with a local Temporal and MinIO unless others are named',
    'quayside up',
  ).action(serve({ worker: true, api: true }));
  defineCommand(program, 'worker', 'Run a worker alone', 'TEMPORAL_ADDRESS=temporal:7233 quayside worker').action(
    serve({ worker: true }),
  );
  defineCommand(program, 'api', 'Run the HTTP API alone', 'QUAYSIDE_LISTEN=0.0.0.0:8470 quayside api').action(
    serve({ api: true }),
  );
}

export function addOperateCommands(program: Command): void {
  program.commandsGroup('Operate:');
  defineReport(program, 'status', 'Show the sources, feeds and firehoses, and what is wrong', 'quayside status --json')
    .option('--check', 'exit with status 1 if anything is wrong')
    .action(async (options: JsonOption) => (await import('../status.js')).status(options));

  addTokenCommands(program);

  defineReport(
    program,
    'reseal',
    'Seal stored credentials with a new QUAYSIDE_SECRET_KEY',
    'QUAYSIDE_SECRET_KEY=$NEW QUAYSIDE_OLD_SECRET_KEYS=$OLD quayside reseal',
  )
    .option('--lost-key', 'continue without the old key; sources and firehoses must then be entered again')
    .action(async (options: JsonOption) => (await import('../reseal.js')).reseal(options));

  defineReport(
    program,
    'backup <dir>',
    'Copy a consistent snapshot of the bucket to a new folder',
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

function addTokenCommands(program: Command): void {
  const tokens = () => import('../tokens.js');
  const token = defineCommand(program, 'token', 'Manage the tokens of the API and the page', 'quayside token list');
  defineReport(token, 'create', 'Make a token, and print it', 'quayside token create --name support --role read')
    .option('--name <name>', 'who holds it; the event log shows this')
    .addOption(new Option('--role <role>', 'what it may do; `send` by default').choices(['read', 'operate', 'send']))
    .option('--firehose <ids...>', 'the firehoses that it may send to')
    .action(async (options: JsonOption) => (await tokens()).createToken(options));
  defineReport(token, 'list', 'List the tokens, without their values', 'quayside token list').action(
    async (options: JsonOption) => (await tokens()).listTokens(options),
  );
  defineReport(token, 'revoke <id>', 'Revoke a token on every API node', 'quayside token revoke $ID').action(
    async (id: string, options: JsonOption) => (await tokens()).revokeToken(id, options),
  );
}
