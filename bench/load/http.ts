import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { TestFeed } from '../../test/support/feeds.js';
import { RecordApi } from '../../test/support/record-api.js';
import { findProgram } from '../../worker/local/programs.js';
import { execute, seconds, type Bench } from '../bench.js';
import { Catalogue, CSV } from '../transform/products.js';
import { timeIngest, withWorker } from '../transform/second-version.js';
import { compareLoad } from './compare-load.js';

export const findCurl = (): Promise<string> => findProgram('curl', 'curl=8');

export const http = (bench: Bench, size: number, roundTripMs: number): Promise<void> =>
  withWorker(async (stack) => {
    const [api, curl] = [await RecordApi.start('sku'), await findCurl()];
    const url = new URL(api.url);
    const proxy = roundTripMs > 0 ? await startDelayProxy({ port: Number(url.port), roundTripMs }) : undefined;
    if (proxy) url.port = String(proxy.port);
    try {
      const catalogue = new Catalogue(bench, size);
      const products = Array.from({ length: size }, (_, position) => catalogue.product(position));
      const checkAndEmpty = () => {
        assert.deepEqual(api.records, new Map(products.map((product) => [product.sku, product])));
        api.records.clear();
        api.requests.length = 0;
      };
      const csv = catalogue.write(join(stack.folder, 'products.csv'), 1, CSV);
      await TestFeed.declare(stack, 'products', { key: 'sku', load: { http: { create: `POST ${url.href}` } } });
      const ours = await timeIngest(stack, 'products', csv, { created: size, updated: 0, deleted: 0 });
      checkAndEmpty();

      const script = join(stack.folder, 'requests');
      const requestOf = (product: object) =>
        `url = "${url.href}"\nnoproxy = "*"\ndata = ${JSON.stringify(JSON.stringify(product))}\n`;
      await writeFile(script, products.map(requestOf).join('next\n'));
      const theirs = await seconds(() =>
        execute(curl, ['-s', '--parallel', '--parallel-immediate', '--parallel-max', '16', '-K', script]),
      );
      checkAndEmpty();
      const what = `${size.toLocaleString('en')} records to an HTTP API${proxy ? ` ${roundTripMs} ms away` : ''}, 16 at once`;
      await compareLoad(bench, stack, { what, ours, csv, sender: ['curl --parallel', theirs] });
    } finally {
      await Promise.all([api.stop(), proxy?.stop()]);
    }
  });
