import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { createProgram } from '#dist/client/program.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { CLI, QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { putFiles } from '../jobs/pull/helpers.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? [`docs/${name}`] : [])),
];
const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const blocksOf = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'))].map((match) => match[1]);

/** `quayside up` is started by the test itself, and the others need the checkout, Docker or a server's real name. */
const RUN_ELSEWHERE = /^(quayside up$|npm |docker |ssh-keyscan )/m;

describe('the manual', () => {
  describe('has commands that run', () => {
    const [cwd, bin] = [scratchFolder('manual'), scratchFolder('bin')];
    let partner, postgres, up;

    /** Runs a page's commands in one shell, with local servers in place of the example's. */
    async function follow(page) {
      const script = blocksOf(page, 'sh')
        .filter((block) => !RUN_ELSEWHERE.test(block))
        .join('')
        .replace(/(sftp\.example\.com:|port: |SFTP_PORT=)22\b/g, `$1${partner.port}`)
        .replaceAll('sftp.example.com', '127.0.0.1')
        .replaceAll('postgres://quayside:secret@db.example.com/shop', postgres.url)
        .replaceAll('http://127.0.0.1:8470', up.url);
      assert.doesNotMatch(script, /example\.(com|org)/, 'no command may reach beyond this machine');
      const prelude = 'set -exo pipefail; curl() { command curl --fail-with-body "$@"; }';
      const env = {
        PATH: `${bin}:${process.env.PATH}`,
        TOKEN: JSON.parse(readFileSync(join(cwd, '.quayside/credentials.json'))).token,
        HOME: process.env.HOME,
        XDG_CACHE_HOME: process.env.XDG_CACHE_HOME,
      };
      await promisify(execFile)('bash', ['-c', `${prelude}\n${script}`], { cwd, env });
    }

    before(async () => {
      partner = await startRclone({ username: 'quayside', password: 'the password' });
      postgres = await Postgres.start();
      await postgres.query(`create table orders as
        select 17 as id, 'Forlì' as city, 12.50 as total, now() - interval '1 hour' as updated_at`);
      const products = 'sku;name;price\n001;Ricotta;1,99\n';
      putFiles(partner.folder, {
        'outbox/products.csv': products,
        'data/to/startflow/italy/italy_galbani/PRODUCT-BASE.txt': products,
      });
      putFiles(cwd, { 'products.csv': products });
      writeFileSync(join(bin, 'quayside'), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
      up = await new QuaysideProcess(['up'], { cwd, env: { QUAYSIDE_LISTEN: '127.0.0.1:0' } }).ready();
    });
    after(() => Promise.all([up.stop(), partner.stop(), postgres.stop()]));

    it('README.md, from nothing to a scheduled source and a delivered file', async () => {
      await follow('README.md');
      assert.deepEqual(pathsIn(join(cwd, 'inputs')), ['acme/products.csv']);
      const [delivered] = pathsIn(join(partner.folder, 'inbox'));
      assert.match(delivered, /^ORDERS_\d{8}\.csv$/);
      const text = readFileSync(join(partner.folder, 'inbox', delivered), 'latin1');
      assert.equal(text, 'id;city;total\r\n17;Forlì;12.50\r\nEND;1\r\n');
    });

    // The recipes need more servers, and have a test of their own.
    for (const page of PAGES.slice(1).filter(
      (page) => page !== 'docs/recipes.md' && blocksOf(page, 'sh').some((block) => !RUN_ELSEWHERE.test(block)),
    )) {
      it(page, () => follow(page));
    }
  });

  it('has sources and firehoses that are valid', async () => {
    const folder = scratchFolder();
    const examples = PAGES.flatMap((page) => blocksOf(page, 'yaml')).filter((block) =>
      /^(sources|firehoses|notify):/m.test(block),
    );
    assert.ok(examples.length >= 3);
    for (const example of examples) {
      putFiles(folder, { 'quayside.yaml': example });
      for (const [, path] of example.matchAll(/_file: (\.\/\S+)/g)) putFiles(folder, { [path]: 'a key' });
      await loadConfigFile(
        join(folder, 'quayside.yaml'),
        new Proxy(
          {},
          {
            get: (_, name) =>
              ({ DBT_HOOK: 'http://127.0.0.1/', HOOK_SECRET: 'A'.repeat(32) })[name] ??
              (/URL/.test(name) ? 'postgres://host/db' : 'value'),
          },
        ),
      );
    }
  });

  it('has links that lead somewhere', () => {
    const anchorsOf = (text) =>
      [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = PAGES.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(read(target)).includes(anchor))
          ? []
          : [`${page}: ${link}`];
      }),
    );
    assert.deepEqual(broken, []);
  });

  it('names every command, and each has an example in its help', () => {
    const all = (command) => command.commands.flatMap((inner) => [inner, ...all(inner)]);
    for (const command of all(createProgram())) {
      assert.match(read('docs/cli.md'), new RegExp(`\`(\\w+ )?${command.name()}[ \`]`));
      let help = '';
      command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
      assert.match(help, /Example:\n.*quayside /, command.name());
    }
  });
});
