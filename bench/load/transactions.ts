import assert from 'node:assert/strict';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { SALES_FEED, writeSales } from '../../test/support/daily-sales.js';
import { TestFeed } from '../../test/support/feeds.js';
import { startOpenSsh } from '../../test/support/openssh.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { Catalogue, CSV } from '../transform/products.js';
import { timeIngest, withWorker } from '../transform/second-version.js';
import { withDatabase } from './postgres.js';

const DAYS = 100;

/** Without a target, whose time would hide ours. The keys are in no order, so every earlier day could have each. */
export const daily = (bench: Bench, settings: object): Promise<void> =>
  withWorker(async (stack) => {
    const rows = bench.scaled(100_000);
    const catalogue = new Catalogue(bench, rows * DAYS);
    const feed = await TestFeed.declare(stack, 'daily', settings);
    const times: number[] = [];
    for (let day = 1; day <= DAYS; day++) {
      const lines = Array.from({ length: rows }, (_, row) => CSV.row(catalogue.product((day - 1) * rows + row), row));
      const [name, text] = [`day-${day}.csv`, CSV.start + lines.join('')];
      if (day > 4 && day <= DAYS - 3)
        assert.equal((await feed.record(text, name).then(() => feed.settle()))?.created, rows);
      else {
        await writeFile(join(stack.folder, name), text);
        times.push(
          await timeIngest(stack, 'daily', join(stack.folder, name), { created: rows, updated: 0, deleted: 0 }),
        );
      }
    }
    const median = (three: number[]) => three.sort((a, b) => a - b)[1]!;
    bench.compare({
      what: `Days 98 to 100 of ${rows.toLocaleString('en')} new rows a day, ${JSON.stringify(settings)}`,
      ours: median(times.slice(-3)),
      peers: { 'days 2 to 4': median(times.slice(1, 4)) },
      target: 0.67,
    });
  });

const START = `set -e; copy() { rclone "$@" -q --no-check-dest --s3-disable-checksum --ignore-checksum --s3-no-head --transfers 16; }
  copy copy "partner:$DIRECTORY" in; cd in
  psql -qc 'CREATE TABLE theirs (LIKE ours); ALTER TABLE theirs ALTER _feed SET DEFAULT $$till$$'`;
/** Loads the file `$name` in one transaction, and writes its records. */
const LOAD = String.raw`statements() { cat <<END
BEGIN; CREATE TEMP TABLE day (shop text, sku text, name text, amount numeric) ON COMMIT DROP;
\copy day FROM '$name' CSV HEADER
INSERT INTO theirs (shop, sku, name, amount, _file) SELECT *, '$name' FROM day;
\copy (SELECT json_agg(day) FROM day) TO '../json/$name.json'
COMMIT;
END
}`;
const SCRIPTS = {
  'a loop over the files': `${START}; ${LOAD}
    for name in *; do
      statements | psql -qvON_ERROR_STOP=1
      copy copyto "$name" "$BUCKET/raw/history/$name" & copy copyto "$name" "$BUCKET/raw/latest" &
      for key in "json/history/$name" json/latest "result/$name.created"; do copy copyto "../json/$name.json" "$BUCKET/$key" & done
      copy copy ../empty "$BUCKET/result/$name" & wait
    done`,
  'all files at once': `${START}; ${LOAD}
    copy copy . "$BUCKET/raw/history" &
    for name in *; do statements; for kind in updated deleted error; do echo '[]' > "../empty/$name.$kind"; done; done | psql -qvON_ERROR_STOP=1
    name=$(ls | tail -n 1)
    copy copy ../json "$BUCKET/json/history" & copy copy ../json "$BUCKET/result" & copy copy ../empty "$BUCKET/result" &
    copy copyto "$name" "$BUCKET/raw/latest" & copy copyto "../json/$name.json" "$BUCKET/json/latest" & wait`,
};

/** The loop is the script that loads each file safely by itself. The other is written for this backfill alone. */
export const backfill = (bench: Bench): Promise<void> =>
  withDatabase(async (stack, database) => {
    const partner = await startOpenSsh();
    try {
      const [days, rows] = [bench.scaled(365), 2_000];
      for (let day = 1; day <= days; day++) writeSales(partner.folder, day, rows, () => bench.integer(0, 999) / 1_000);
      const load = { postgres: { connection_string: database.url, table: 'ours' } };
      await TestFeed.declare(
        stack,
        'till',
        { ...SALES_FEED, load },
        { sftp: { ...partner.connection, directory: partner.directory } },
      );
      const ours = await seconds(() => stack.output(['run', 'till']));
      const sumOf = (table: string) =>
        database.query(
          `SELECT count(*)::int, sum(hashtext((shop, sku, name, trim_scale(amount), _file)::text)) FROM ${table}`,
        );
      assert.equal((await sumOf('ours'))[0]?.count, days * rows);

      const { hostname, port, username, password, pathname } = new URL(database.url);
      for (const [place, [name, script]] of Object.entries(SCRIPTS).entries()) {
        const cwd = join(stack.folder, `peer-${place}`);
        for (const folder of ['json', 'empty']) await mkdir(join(cwd, folder), { recursive: true });
        for (const kind of ['updated', 'deleted', 'error']) await writeFile(join(cwd, 'empty', kind), '[]\n');
        const env = {
          ...rcloneStoreEnv(stack),
          PATH: [dirname(await findPeer('rclone')), dirname(database.program('psql')), process.env.PATH].join(':'),
          BUCKET: `store:quayside/peer-${place}`,
          DIRECTORY: partner.directory,
          PGHOST: hostname,
          PGPORT: port,
          PGUSER: username,
          PGPASSWORD: password,
          PGDATABASE: pathname.slice(1),
          RCLONE_CONFIG_PARTNER_TYPE: 'sftp',
          RCLONE_CONFIG_PARTNER_HOST: partner.connection.host,
          RCLONE_CONFIG_PARTNER_PORT: String(partner.port),
          RCLONE_CONFIG_PARTNER_USER: partner.connection.username,
          RCLONE_CONFIG_PARTNER_KEY_FILE: partner.keyFile,
          RCLONE_CONFIG_PARTNER_SHELL_TYPE: 'none',
        };
        const theirs = await seconds(() => execute('bash', ['-c', script], { cwd, env }));
        assert.deepEqual(await sumOf('theirs'), await sumOf('ours'));
        assert.ok((await stack.keys(`peer-${place}/`)).length >= 6 * days);
        await database.query('DROP TABLE theirs');
        const what = `Backfill ${days} files of ${rows.toLocaleString('en')} rows from SFTP into PostgreSQL`;
        bench.compare({ what, ours, peers: { [`rclone and psql, ${name}`]: theirs }, target: 2 });
      }
    } finally {
      await partner.stop();
    }
  });
