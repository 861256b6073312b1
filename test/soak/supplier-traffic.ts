import { deepEqual } from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { describeVersion, listVersions } from '../../jobs/history/versions.js';
import { STRIKE_WITHIN_MS, type FaultMenu } from '../support/chaos.js';
import type { FaultServer } from '../support/fault-server.js';
import type { Faults } from '../support/faults.js';
import { dropFile } from '../support/firehose-api.js';
import type { RecordApi } from '../support/record-api.js';
import type { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';
import type { Logged } from './event-traffic.js';

const SKUS = 300;

/** A supplier who keeps dropping files, and the API that its products are loaded into. */
export class SupplierTraffic {
  private readonly products = new Map<string, { sku: string; day: string }>();
  /** Each feed's hashes, in the order sent. */
  private readonly sent = new Map<string, string[]>();
  private readonly names: string[] = [];
  private readonly lastDayOf = new Map<string, number>();
  private readonly outOfOrder: string[] = [];
  private day = 0;

  constructor(
    private readonly supplier: FaultServer,
    private readonly shop: RecordApi,
    private readonly random: () => number,
  ) {
    for (let sku = 0; sku < SKUS; sku++) this.products.set(String(sku), { sku: String(sku), day: '0' });
    shop.intercept = ({ id, body }) => {
      shop.requests.length = 0;
      if (random() < 0.01) return 503;
      if (Number(body?.day) < (this.lastDayOf.get(id) ?? 0)) this.outOfOrder.push(`${id} on day ${String(body?.day)}`);
      if (body) this.lastDayOf.set(id, Number(body.day));
      return undefined;
    };
  }

  /** `mailbox` empties its directory and keeps everything. `overwritten` leaves its file there, and keeps little. */
  get sources(): object {
    const common = { schedule: { every: '30s' }, retry: { base_delay: '1s', max_delay: '2s' } };
    const sftp = { ...this.supplier.connection, directory: '/', stall_timeout: '10s' };
    const products = { match: 'products-*', order: 'name', key: 'sku', load: { http: this.shop.settings } };
    return {
      mailbox: {
        ...common,
        sftp: { ...sftp, exclude: 'stock.csv', after: 'delete', ready: { min_age: '30s' } },
        feeds: { products },
      },
      overwritten: { ...common, sftp, retention: '2m', feed: { match: 'stock.csv', key: 'sku' } },
    };
  }

  get faults(): FaultMenu {
    const strike = (name: keyof Faults, setting: () => unknown) => async () => {
      const firedBefore = this.supplier.fired.length;
      Object.assign(this.supplier.faults, { [name]: setting() });
      await until(`${name} has struck`, () => this.supplier.fired.includes(name, firedBefore), STRIKE_WITHIN_MS);
    };
    const atAnyByte = () => ({ during: 'read', offset: Math.floor(this.random() * 100_000) });
    return {
      'cut a download': strike('cut', atAnyByte),
      'stall a download': strike('stall', atAnyByte),
      'drop connections': strike('dropConnections', () => 2),
    };
  }

  get logged(): Logged[] {
    return [{ type: 'file.received', subject: 'mailbox/*', files: this.names }];
  }

  step(): void {
    const day = String(++this.day);
    for (let changes = 0; changes < 12; changes++) {
      const sku = String(Math.floor(this.random() * SKUS));
      if (this.random() < 0.2) this.products.delete(sku);
      else this.products.set(sku, { sku, day });
    }
    const csv = Buffer.from(
      `sku,day\n${[...this.products.values()].map((product) => `${product.sku},${product.day}\n`).join('')}`,
    );
    const document = `document-${day}.bin`;
    this.drop(`products-${day.padStart(6, '0')}.csv`, csv, 'mailbox/products');
    this.drop(document, randomBytes(Math.ceil(this.random() ** 6 * 6_000_000) + 16), `mailbox/${document}`);
    this.drop('stock.csv', csv);
  }

  /** Throws unless every file is in history once and in order, and the shop holds the last day's products. */
  async verify(stack: Stack): Promise<{ files: number }> {
    const { store } = stack.services;
    await until('the mailbox is empty', () => readdirSync(this.supplier.folder).length === 1, 300_000);
    await until('the shop has caught up', () => isDeepStrictEqual(this.shop.records, this.products), 300_000);
    deepEqual(this.outOfOrder, []);
    for (const [feed, hashes] of this.sent) {
      const stored: (string | undefined)[] = [];
      for (const { key } of await listVersions(store, feed)) {
        stored.push(hashOf((await store.get(key)) ?? Buffer.alloc(0)));
        deepEqual((await describeVersion(store, feed, key))?.sha256, stored.at(-1), key);
      }
      deepEqual(stored, hashes, feed);
      const [latest = ''] = await stack.keys(`raw/${feed}/latest`);
      deepEqual(hashOf((await store.get(latest)) ?? Buffer.alloc(0)), hashes.at(-1), latest);
    }
    const stock = () => store.getJson('json/overwritten/latest.json');
    await until(
      'the stock has caught up',
      async () => isDeepStrictEqual(await stock(), [...this.products.values()]),
      300_000,
    );
    return { files: 2 * this.day };
  }

  private drop(name: string, content: Buffer, feed?: string): void {
    dropFile(this.supplier.folder, name, content);
    if (feed) this.names.push(name);
    if (feed) this.sent.set(feed, [...(this.sent.get(feed) ?? []), hashOf(content)]);
  }
}

const hashOf = (content: Buffer): string => createHash('sha256').update(content).digest('hex');
