import { deepEqual, equal } from 'node:assert/strict';
import { hash, randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { blobsPrefix, receiptsPrefix, sortable } from '../../jobs/firehose/keys.js';
import { pathOf } from '../../jobs/firehose/names.js';
import type { SettledFile } from '../../jobs/firehose/outbox-file.js';
import { writeReceipt } from '../../jobs/firehose/receipts.js';
import type { FilePage } from '../../jobs/firehose/reports.js';
import { seconds, type Bench } from '../bench.js';
import { withRig } from './rig.js';

/** What a firehose that delivers one file at a time puts in a receipt. Larger receipts are quicker to read. */
const FILES_IN_RECEIPT = 40;
const PAGE_FILES = 100;

function deliveredFile(number: number, blob: string, settledMs: number): SettledFile {
  const name = { base: 'out/orders', tag: `-window-${number}`, extension: '.csv' };
  return {
    number,
    name,
    firstIndex: 0,
    content: { blob, offset: 0, size: 1, sha256: hash('sha256', String(number)) },
    manner: { atomic: true, overwrite: false },
    sealedMs: settledMs,
    tries: 1,
    intent: { target: 'partner', index: 0, path: pathOf(name), temporaryPath: `out/.${randomUUID()}.part` },
    fate: 'delivered',
    settledMs,
  };
}

/** Pages and searches among many sent files, against reading every receipt. The receipts are written directly. */
export const sentFiles = (bench: Bench) =>
  withRig(0, async (rig) => {
    const { stack, api, partner } = rig;
    const { store } = stack.services;
    const id = await api.create(partner);
    const receipts = Math.ceil(bench.scaled(100_000) / FILES_IN_RECEIPT);
    const count = receipts * FILES_IN_RECEIPT;
    async function write(receipt: number): Promise<void> {
      const settledMs = Date.now() - (receipts - receipt) * 60_000;
      const blob = `${sortable(settledMs)}-${randomUUID()}`;
      const numbers = Array.from({ length: FILES_IN_RECEIPT }, (_, index) => receipt * FILES_IN_RECEIPT + index + 1);
      await store.put(blobsPrefix(id) + blob, 'x');
      await writeReceipt(
        store,
        id,
        numbers.map((number) => deliveredFile(number, blob, settledMs)),
      );
    }
    await pMap(Array.from({ length: receipts }).keys(), write, { concurrency: 8 });

    const readingAll = await seconds(async () =>
      pMap(await stack.keys(receiptsPrefix(id)), (key) => store.getJson(key), { concurrency: 8 }),
    );
    const numbersOn = async (query: string) =>
      (await api.call<FilePage>('GET', `/v1/configs/${id}/files?${query}`)).body.files.map(({ number }) => number);
    const search = async () => deepEqual(await numbersOn('name=*-window-7.csv'), [7]);
    const questions = {
      'The first page': async () => equal((await numbersOn(''))[0], count),
      'The last page': async () => equal((await numbersOn(`before=${PAGE_FILES + 1}`)).at(-1), 1),
      'The first search': search,
      'A later search': search,
    };
    for (const [what, ask] of Object.entries(questions)) {
      bench.compare({
        what: `${what} of ${count.toLocaleString('en')} sent files`,
        ours: await (what === 'The first search' ? seconds(ask) : bench.median(() => seconds(ask))),
        peers: { 'reading every receipt': readingAll },
        note: await rig.memory(),
      });
    }
  });
