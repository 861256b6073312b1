import type { Command } from 'commander';
import type { ReplayOptions } from '../../jobs/feed/operate.js';
import type { PreviewOptions } from '../feed/preview.js';
import type { JsonOption } from '../output.js';
import { defineCommand, defineReport } from './define.js';

export function addFeedCommands(program: Command): void {
  program.commandsGroup('Feeds:');
  defineReport(
    program,
    'ingest <feed> <file>',
    "Take a local file as a feed's next version, through all stages",
    'quayside ingest italy_galbani/products ./PRODUCT-BASE.txt',
  ).action(async (feed: string, file: string, options: JsonOption) =>
    (await import('../feed/ingest.js')).ingest(feed, file, options),
  );

  defineReport(
    program,
    'replay <feed>',
    'Process a stored raw version again, as a new version',
    'quayside replay italy_galbani/products --allow-deletions',
  )
    .option('--at <time>', 'the version that was current at this time, instead of the newest')
    .option('--roll-back', 'allow an older version, which undoes the changes since')
    .option('--allow-deletions', 'load it although a guard would hold it')
    .option('--all', 'under append, read every file again')
    .option('--reload', 'send every record to the target again')
    .option('--forward', "instead, send the file as it came, by the source's forward rules")
    .action(async (feed: string, options: ReplayOptions & JsonOption) =>
      (await import('../feed/operate.js')).replay(feed, options),
    );

  defineReport(
    program,
    'dismiss <feed>',
    'Continue without the data of held, unreadable, late or partly loaded versions',
    'quayside dismiss italy_galbani/payments',
  ).action(async (feed: string, options: JsonOption) => (await import('../feed/operate.js')).dismiss(feed, options));

  defineCommand(
    program,
    'preview <file>',
    "Print a file's records as a JSON array; needs no server",
    'quayside preview offers.xml --records offer',
  )
    .option('--feed <feed>', "read it with this feed's settings")
    .option('--config <file>', 'where to find the feed (default: quayside.yaml)')
    .option('--format <format>', 'csv, xlsx, xls, ods, xml, json, jsonl or parquet; fixed needs --feed')
    .option('--encoding <encoding>', 'such as windows-1252')
    .option('--separator <text>', 'one or more characters, or tab')
    .option('--escape <character>', 'the character that escapes a quote inside a quoted value, such as \\')
    .option('--preamble <pattern>', 'the first line, with * for any text')
    .option('--trailer <pattern>', 'the last line, with *, {count} and {sum:FIELD}')
    .option('--header-row <line>', 'the line with the column names; 0 if there is none', Number)
    .option('--sheet <sheet>', "a sheet's name or number")
    .option('--records <path>', 'the repeated XML element, or the JSON array')
    .option('--entry <glob>', 'the file to read in a zip archive')
    .action(async (file: string, options: PreviewOptions) =>
      (await import('../feed/preview.js')).preview(file, options),
    );
}
