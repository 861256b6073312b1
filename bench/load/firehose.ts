import assert from 'node:assert/strict';
import { join } from 'node:path';
import { startFaultServer } from '../../test/support/fault-server.js';
import { TestFeed } from '../../test/support/feeds.js';
import { filesIn, FirehoseApi } from '../../test/support/firehose-api.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { Catalogue, CSV } from '../transform/products.js';
import { timeIngest, withWorker } from '../transform/second-version.js';
import { compareLoad } from './compare-load.js';
import { findCurl } from './http.js';

const SEND = `"$0" -S --icsv --ojsonl cat products.csv | split -l 50000 - part- && for part in part-*; do
  "$1" -sf --noproxy '*' -H "Authorization: $TOKEN" -H 'Content-Type: application/x-ndjson' --data-binary @$part "$2" || exit; done`;

export const firehose = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const [partner, mlr, curl] = [await startFaultServer(), await findPeer('mlr'), await findCurl()];
    try {
      const api = new FirehoseApi((await stack.serve('api')).url, stack.env.QUAYSIDE_TOKEN);
      const ourId = await api.create(partner, { path: 'ours.csv' });
      const theirId = await api.create(partner, { path: 'theirs.csv' });
      const catalogue = new Catalogue(bench, bench.scaled(500_000));
      const csv = catalogue.write(join(stack.folder, 'products.csv'), 1, CSV);
      await TestFeed.declare(stack, 'products', { key: 'sku', load: { firehose: ourId } });
      const ours = await timeIngest(stack, 'products', csv, { created: catalogue.size, updated: 0, deleted: 0 });
      const url = `${api.url}/v1/webhook?firehose-ids=${theirId}`;
      const theirs = await seconds(() =>
        execute('sh', ['-c', SEND, mlr, curl, url], { cwd: stack.folder, env: { TOKEN: api.token } }),
      );
      const what = `${catalogue.size.toLocaleString('en')} records into a firehose`;
      await compareLoad(bench, stack, { what, ours, csv, sender: ['Miller + curl to the webhook', theirs] });
      await api.flush(ourId);
      const delivered = Object.values(filesIn(partner.folder)).join('');
      assert.equal(delivered.match(/;created$/gm)?.length, catalogue.size);
    } finally {
      await partner.stop();
    }
  });
