import type { Command } from 'commander';
import type { FilesOptions } from '../firehose/files.js';
import type { PreviewOptions } from '../firehose/preview.js';
import type { SendOptions } from '../firehose/send.js';
import type { JsonOption } from '../output.js';
import { defineCommand, defineReport } from './define.js';

const reports = () => import('../firehose/reports.js');
const files = () => import('../firehose/files.js');
const operate = () => import('../firehose/operate.js');

export function addFirehoseCommands(program: Command): void {
  program.commandsGroup('Firehose:');
  const firehose = defineCommand(
    program,
    'firehose',
    'Operate firehoses, through the running API',
    'quayside firehose list',
  );
  const define = (usage: string, description: string, example: string) =>
    defineReport(firehose, usage, description, `quayside firehose ${example}`);

  define('list', 'List the firehoses and their state', 'list').action(async (options: JsonOption) =>
    (await reports()).list(options),
  );

  define('show <id>', 'Show the open window, the backlog and the latest files', 'show $ID').action(
    async (id: string, options: JsonOption) => (await reports()).show(id, options),
  );

  define('check <id>', "Try a write, a rename and a delete on the partner's server, and the query", 'check $ID')
    .option('--accept-host-key', 'pin the key that the server shows now')
    .action(async (id: string, options: JsonOption) => (await operate()).check(id, options));

  define(
    'send <ids> [file]',
    'Send the messages in a JSON or NDJSON file or on standard input, or any other file',
    'send $ID orders.ndjson',
  )
    .option('--type <content-type>', "by default from the file's extension; application/json for standard input")
    .option(
      '--file-path <path>',
      'replaces file.path; by default a file that is not JSON keeps its name, in the folder of file.path',
    )
    .option('--idempotency-key <key>', 'makes it safe to run the same command again')
    .action(async (ids: string, file: string | undefined, options: SendOptions) =>
      (await import('../firehose/send.js')).send(ids, file, options),
    );

  define('flush <id>', 'Seal everything accepted so far, and wait for its delivery', 'flush $ID')
    .option('--wait <duration>', 'how long to wait', '10m')
    .action(async (id: string, options: JsonOption & { wait: string }) => (await operate()).flush(id, options));

  define('run <id>', 'Run the query now, and wait for its delivery', 'run logistics')
    .option('--wait <duration>', 'how long to wait', '10m')
    .action(async (id: string, options: JsonOption & { wait: string }) => (await operate()).run(id, options));

  define('preview <id> [sample]', 'Print the first lines of the next file, and send nothing', 'preview logistics')
    .option('--rows <count>', 'how many rows to show', '10')
    .option('--output <file>', 'also save these rows as the partner would get them, before gzip and PGP')
    .action(async (id: string, sample: string | undefined, options: PreviewOptions) =>
      (await import('../firehose/preview.js')).preview(id, sample, options),
    );

  define('retry <id>', 'Resume a parked firehose, and retry the files that were set aside', 'retry $ID')
    .option('--skip-missing', 'skip accepted messages that are missing from the bucket')
    .action(async (id: string, options: JsonOption) => (await operate()).retry(id, options));

  define('files <id>', 'List the waiting files, and those sent within the retention', "files $ID --name '*.csv'")
    .option('--since <time>', 'only those sent from this time on, or in this last duration')
    .option('--name <glob>', 'only those with such a name, or such a path if the glob has a slash')
    .option('--limit <count>', 'only this many of the newest')
    .action(async (id: string, options: FilesOptions) => (await files()).list(id, options));

  defineCommand(
    firehose,
    'get <id> <file>',
    'Write the bytes of a sent file to standard output, by its number, path or name',
    'quayside firehose get $ID 42 > orders.csv',
  ).action(async (id: string, file: string) => (await files()).get(id, file));

  define('resend <id> <file>', 'Send a delivered or unconfirmed file again, by its number or name', 'resend $ID 42')
    .option('--dry-run', 'say what the copy would be called, and send nothing')
    .action(async (id: string, file: string, options: JsonOption) => (await files()).resend(id, file, options));

  define('dismiss <id> <file>', 'Take an unconfirmed or set-aside file off the status', 'dismiss $ID 42').action(
    async (id: string, file: string, options: JsonOption) => (await files()).dismiss(id, file, options),
  );
}
