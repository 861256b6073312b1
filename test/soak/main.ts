import { deepEqual, equal } from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { fireFaults, seededRandom, startCluster, uploadFaults } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { RecordApi } from '../support/record-api.js';
import { SharingServer } from '../support/sharing-server.js';
import { Stack } from '../support/stack.js';
import { judgeGrowth, takeSample, type Sample } from './growth.js';
import { ShareTraffic } from './share-traffic.js';
import { SupplierTraffic } from './supplier-traffic.js';

const { values } = parseArgs({ options: { seed: { type: 'string' }, minutes: { type: 'string' } } });
const seed = Number(values.seed ?? randomInt(2 ** 31));
const forMs = Number(values.minutes ?? 60) * 60_000;
let streams = 0;
const newRandom = () => seededRandom(seed + streams++ / 100);
console.log(`Seed ${seed}`);

const env = { QUAYSIDE_DELIVERY_DELAY: '200ms', QUAYSIDE_SWEEP_EVERY: '15s', QUAYSIDE_RETENTION_EVERY: '1m' };
const stack = await Stack.start({ env });
const [supplier, customer, analyst] = [await startFaultServer(), await startFaultServer(), await startFaultServer()];
const [shop, sharing] = [await RecordApi.start('sku'), await SharingServer.start()];
const faultsEnded = new AbortController();
let messages: FirehoseTraffic | undefined;

async function repeat(everyMs: number, step: () => unknown): Promise<void> {
  do await step();
  while (await sleep(everyMs, true, { signal: faultsEnded.signal }).catch(() => false));
}

try {
  const { apiUrls, faults } = await startCluster(stack);
  // The second of each is spared, since only a process that lives long can show a leak.
  const { 'kill API node 2': _api, 'kill worker 2': _worker, ...kills } = faults;
  const [, , api, worker] = stack.processes;
  if (!api || !worker) throw new Error('The cluster has no second API node and worker.');
  const nodes = apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
  const admin = new FirehoseApi(api.url, stack.env.QUAYSIDE_TOKEN);

  const files = new SupplierTraffic(supplier, shop, newRandom());
  await writeFile(join(stack.folder, 'quayside.yaml'), stringify({ sources: files.sources }));
  await stack.output(['apply']);
  const shares = new ShareTraffic(sharing, analyst, newRandom());
  equal((await admin.call('POST', '/v1/configs', shares.firehose)).status, 201);
  const id = await admin.create(customer, { period: '1m', max_size_mb: 1 }, { retention: '2m' });
  messages = new FirehoseTraffic(nodes, id, customer, newRandom());

  const samples: Sample[] = [];
  // A sample fails while a fault has Temporal or MinIO down.
  const sample = () =>
    takeSample(stack, worker, api).then(
      (taken) => console.log(samples.push(taken), JSON.stringify(taken)),
      () => {},
    );
  const menus = [kills, uploadFaults(customer), files.faults];
  const firing = Promise.all(menus.map((menu) => fireFaults(menu, newRandom(), { forMs, longestPauseMs: 30_000 })));
  const [fired] = await Promise.all([
    firing.finally(() => faultsEnded.abort()),
    repeat(5_000, () => files.step()),
    repeat(10_000, () => shares.step()),
    repeat(Math.min(30_000, forMs / 12), sample),
  ]);

  const growth = judgeGrowth(samples);
  console.table(growth);
  console.log(Object.assign({}, ...fired));
  await messages.verify();
  console.log({ messages: messages.counts.accepted, deliveredFiles: messages.counts.files });
  console.log({ ...(await files.verify(stack)), ...(await shares.verify()) });
  console.log('Nothing was lost, doubled or out of order.');
  if (forMs >= 60 * 60_000) {
    deepEqual(
      growth.filter(({ grows }) => grows),
      [],
    );
    console.log('Nothing grows.');
  }
} finally {
  faultsEnded.abort();
  await messages?.stop().catch(() => {});
  await Promise.all([stack, supplier, customer, analyst, shop, sharing].map((part) => part.stop()));
}
