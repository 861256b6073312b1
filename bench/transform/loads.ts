import assert from 'node:assert/strict';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startFaultServer } from '../../test/support/fault-server.js';
import { TestFeed } from '../../test/support/feeds.js';
import { filesIn, FirehoseApi } from '../../test/support/firehose-api.js';
import { Postgres } from '../../test/support/postgres.js';
import { RecordApi } from '../../test/support/record-api.js';
import type { Stack } from '../../test/support/stack.js';
import { findProgram } from '../../worker/local/programs.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { Catalogue, CSV, FIELDS, JSON_ARRAY, type Product } from './products.js';
import { timeIngest, withWorker } from './second-version.js';

// Our time is a whole first `ingest`, with its history and result files. The baselines only send.

async function timeFirstLoad(stack: Stack, catalogue: Catalogue, load: object): Promise<number> {
  await TestFeed.declare(stack, 'products', { key: 'sku', load });
  const path = catalogue.write(join(stack.folder, 'products.csv'), 1, CSV);
  return timeIngest(stack, 'products', path, { created: catalogue.size, updated: 0, deleted: 0 });
}

const findCurl = () => findProgram('curl', 'curl=8');

export const postgres = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const database = await Postgres.start();
    try {
      const catalogue = new Catalogue(bench, bench.scaled(500_000));
      const ours = await timeFirstLoad(stack, catalogue, {
        postgres: { connection_string: database.url, table: 'ours' },
      });
      const psql = (path: string) => {
        const statements = [
          'CREATE TABLE IF NOT EXISTS theirs (LIKE ours INCLUDING ALL); CREATE TEMP TABLE staged (LIKE ours)',
          `\\copy staged FROM '${path}' CSV HEADER`,
          `INSERT INTO theirs SELECT * FROM staged ON CONFLICT (sku) DO UPDATE SET ${FIELDS.map((field) => `${field} = excluded.${field}`).join(', ')}`,
          'DELETE FROM theirs WHERE NOT EXISTS (SELECT FROM staged WHERE staged.sku = theirs.sku)',
        ];
        return seconds(() =>
          execute(database.program('psql'), [
            database.url,
            '-vON_ERROR_STOP=1',
            ...statements.flatMap((each) => ['-c', each]),
          ]),
        );
      };
      const [rows, peer] = [`${catalogue.size.toLocaleString('en')} rows`, 'psql \\copy + upsert'];
      bench.compare({
        what: `First load of ${rows} into PostgreSQL`,
        ours,
        peers: { [peer]: await psql(join(stack.folder, 'products.csv')) },
      });
      const second = catalogue.write(join(stack.folder, 'second.csv'), 2, CSV);
      const again = await timeIngest(stack, 'products', second, catalogue.changes);
      bench.compare({ what: `Second load of ${rows}, 2% changed`, ours: again, peers: { [peer]: await psql(second) } });
      assert.deepEqual(
        await database.query('(TABLE ours EXCEPT TABLE theirs) UNION ALL (TABLE theirs EXCEPT TABLE ours)'),
        [],
      );
    } finally {
      await database.stop();
    }
  });

export const http = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const [api, curl] = [await RecordApi.start('sku'), await findCurl()];
    try {
      const catalogue = new Catalogue(bench, bench.scaled(30_000));
      const ours = await timeFirstLoad(stack, catalogue, { http: api.settings });
      assert.equal(api.records.size, catalogue.size);
      api.records.clear();
      const products = JSON.parse(
        await readFile(catalogue.write(join(stack.folder, 'products.json'), 1, JSON_ARRAY), 'utf8'),
      ) as Product[];
      const requests = products.map(
        (product) => `url = "${api.url}"\nnoproxy = "*"\ndata = ${JSON.stringify(JSON.stringify(product))}\n`,
      );
      await writeFile(join(stack.folder, 'requests'), requests.join('next\n'));
      const theirs = await seconds(() =>
        execute(curl, [
          '-s',
          '--parallel',
          '--parallel-immediate',
          '--parallel-max',
          '16',
          '-K',
          join(stack.folder, 'requests'),
        ]),
      );
      assert.equal(api.records.size, catalogue.size);
      bench.compare({
        what: `${catalogue.size.toLocaleString('en')} records to an HTTP API, 16 at once`,
        ours,
        peers: { 'curl --parallel': theirs },
      });
    } finally {
      await api.stop();
    }
  });

export const firehose = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const [partner, mlr, curl] = [await startFaultServer(), await findPeer('mlr'), await findCurl()];
    try {
      const api = new FirehoseApi((await stack.serve('api')).url, stack.env.QUAYSIDE_TOKEN);
      const [ourId, theirId] = [
        await api.create(partner, { path: 'ours.csv' }),
        await api.create(partner, { path: 'theirs.csv' }),
      ];
      const catalogue = new Catalogue(bench, bench.scaled(500_000));
      const ours = await timeFirstLoad(stack, catalogue, { firehose: ourId });
      const script = `"$0" -S --icsv --ojsonl cat products.csv | split -l 50000 - part- && for part in part-*; do
        "$1" -sf --noproxy '*' -H "Authorization: $TOKEN" -H 'Content-Type: application/x-ndjson' --data-binary @$part "$2" || exit; done`;
      const url = `${api.url}/v1/webhook?firehose-ids=${theirId}`;
      const theirs = await seconds(() =>
        execute('sh', ['-c', script, mlr, curl, url], { cwd: stack.folder, env: { TOKEN: api.token } }),
      );
      await api.flush(ourId);
      const delivered = Object.values(filesIn(partner.folder)).join('');
      assert.equal(delivered.match(/;created$/gm)?.length, catalogue.size);
      bench.compare({
        what: `${catalogue.size.toLocaleString('en')} records into a firehose`,
        ours,
        peers: { 'Miller + curl to the webhook': theirs },
      });
    } finally {
      await partner.stop();
    }
  });
