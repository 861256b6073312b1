import { existsSync } from 'node:fs';
import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { configJsonSchema } from './config/json-schema.js';
import { printResult, table, type JsonOption } from './output.js';

const SCHEMA_FILE = 'quayside.schema.json';

const STARTERS = {
  'quayside.yaml': `# yaml-language-server: $schema=./${SCHEMA_FILE}
sources:
  partner:
    sftp:
      host: \${PARTNER_HOST}
      port: \${PARTNER_PORT}
      username: \${PARTNER_USERNAME}
      password: \${PARTNER_PASSWORD} # or private_key_file: ./id_ed25519
      directory: \${PARTNER_DIRECTORY}
    schedule: { cron: "0 6 * * *", timezone: UTC }
    # Every file is kept as received. Declare a feed to get its records and changes too:
    # feeds:
    #   products: { match: "products*.csv", key: [sku] }

# To send files to a partner, declare a firehose:
# firehoses:
#   orders:
#     sftp: { host: sftp.example.com, username: quayside, password: "\${ORDERS_PASSWORD}" }
#     file:
#       path: in/orders.csv
`,
  '.env': `# Read by every quayside command that runs in this folder.
PARTNER_HOST=
PARTNER_PORT=22
PARTNER_USERNAME=
PARTNER_PASSWORD=
PARTNER_DIRECTORY=.
`,
};

/** Credentials and partners' files must not reach a repository by accident. */
const IGNORED = ['.env', '.quayside', 'inputs'];

/** Starts a project in the working directory. It overwrites only the JSON Schema, so run it again to refresh that. */
export async function init(options: JsonOption): Promise<void> {
  const files = await writeFiles().catch((error: unknown) => {
    throw new QuaysideError('BadConfiguration', `Cannot write into this folder: ${failureOf(error).message}.`);
  });
  printResult(options, files, () => [
    ...table(
      ['FILE', 'CHANGE'],
      files.map(({ file, change }) => [file, change]),
    ),
    'Next: fill in .env, then run `quayside up` and, beside it, `quayside apply`.',
  ]);
}

async function writeFiles() {
  const files: { file: string; change: string }[] = [];
  for (const [file, text] of Object.entries(STARTERS)) {
    const exists = existsSync(file);
    if (!exists) await writeFile(file, text, { flag: 'wx', mode: file === '.env' ? 0o600 : undefined });
    files.push({ file, change: exists ? 'kept' : 'written' });
  }
  await writeFile(SCHEMA_FILE, `${JSON.stringify(configJsonSchema(), null, 2)}\n`);
  files.push({ file: SCHEMA_FILE, change: 'written' }, { file: '.gitignore', change: await ignoreInGit() });
  return files;
}

async function ignoreInGit(): Promise<string> {
  const text = existsSync('.gitignore') ? await readFile('.gitignore', 'utf8') : '';
  const lines = text.split('\n').map((line) => line.trim().replace(/^\/|\/$/g, ''));
  const missing = IGNORED.filter((name) => !lines.includes(name));
  if (missing.length === 0) return 'kept';
  await appendFile('.gitignore', `${/[^\n]$/.test(text) ? '\n' : ''}${missing.join('\n')}\n`);
  return text ? 'extended' : 'written';
}
