import { deepEqual, equal, ok } from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { DESTINATIONS } from '../crash/destinations.js';
import { ForwardTraffic } from '../crash/forward-traffic.js';
import { INBOXES } from '../crash/inboxes.js';
import { PlaceTraffic } from '../crash/place-traffic.js';
import { fireFaults, seededRandom, startCluster, uploadFaults, type FaultMenu } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { FirehoseApi, visiblePathsIn } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { FTP_SERVERS } from '../support/ftp-servers.js';
import { Postgres } from '../support/postgres.js';
import { RecordApi } from '../support/record-api.js';
import { SharingServer } from '../support/sharing-server.js';
import { Stack } from '../support/stack.js';
import { repeat } from '../support/wait.js';
import { WebhookReceiver } from '../support/webhook-receiver.js';
import { DatabaseTraffic } from './database-traffic.js';
import { EventTraffic, type Logged } from './event-traffic.js';
import { judgeGrowth, largestFolders, takeSample, type Sample } from './growth.js';
import { ShareTraffic } from './share-traffic.js';
import { SupplierTraffic } from './supplier-traffic.js';

const LEAST_SAMPLES = 6;

const { values } = parseArgs({ options: { seed: { type: 'string' }, minutes: { type: 'string' } } });
const seed = Number(values.seed ?? randomInt(2 ** 31));
const forMs = Number(values.minutes ?? 60) * 60_000;
/** A soak looks for what goes wrong with time, so it leaves most of a core idle. A short one hurries, to fire each fault. */
const beatMs = Math.min(10_000, forMs / 16);
const PACE = {
  messages: { producers: 2, longestPauseMs: beatMs / 2, longestWindowMs: 4 * beatMs },
  places: { producers: 1, longestPauseMs: beatMs, longestWindowMs: 6 * beatMs, retention: '2m' },
  forwarding: { pauseMs: 6 * beatMs, retention: '2m' },
  faults: { forMs, longestPauseMs: Math.min(60_000, forMs / 8) },
};
let streams = 0;
const newRandom = () => seededRandom(seed + streams++ / 100);
ok(FTP_SERVERS.ProFTPD.isInstalled, 'The soak needs ProFTPD. `.ci/run` installs it.');
console.log(`Seed ${seed}`);

const faultsEnded = new AbortController();
const parts: { stop(): unknown }[] = [];

/** What is started last is stopped first, so traffic ends before its servers do. */
async function own<Part extends (typeof parts)[number]>(starting: Part | Promise<Part>): Promise<Part> {
  const part = await starting;
  parts.unshift(part);
  return part;
}

const loggedOf = ({ name, uploads, delivered }: ForwardTraffic): Logged[] => [
  { type: 'file.received', subject: `${name}*`, files: uploads },
  { type: 'file.delivered', subject: `${name}-*`, files: visiblePathsIn(delivered) },
];

/** Runs the tasks side by side, and prints each result under its name. */
async function report(tasks: Record<string, Promise<unknown>>): Promise<void> {
  const results = await Promise.all(Object.entries(tasks).map(async ([name, task]) => [name, await task] as const));
  for (const [name, result] of results) console.log(`${name}: ${JSON.stringify(result)}`);
}

try {
  const env = { QUAYSIDE_DELIVERY_DELAY: '200ms', QUAYSIDE_SWEEP_EVERY: '30s', QUAYSIDE_RETENTION_EVERY: '1m' };
  const [stack, postgres, receiver, supplier, customer, analyst, shop, sharing] = await Promise.all([
    own(Stack.start({ env })),
    own(Postgres.start()),
    own(WebhookReceiver.start()),
    own(startFaultServer()),
    own(startFaultServer()),
    own(startFaultServer()),
    own(RecordApi.start('sku')),
    own(SharingServer.start()),
  ]);
  const files = new SupplierTraffic(supplier, shop, newRandom());
  const database = await DatabaseTraffic.start(postgres, newRandom());
  const events = new EventTraffic(receiver);
  const sources = { ...files.sources, ...database.sources };
  const config = { sources, firehoses: database.firehoses, notify: { all: receiver.settings } };
  await writeFile(join(stack.folder, 'quayside.yaml'), stringify(config));
  // Before anything else, so that the receiver is owed the whole log.
  await stack.output(['apply']);

  const { apiUrls, faults } = await startCluster(stack);
  // The second of each is spared, since only a process that lives long can show a leak.
  const { 'kill API node 2': _api, 'kill worker 2': _worker, ...kills } = faults;
  const [api, worker] = stack.processes.slice(-2);
  if (!api || !worker) throw new Error('The cluster has no second API node and worker.');
  const nodes = apiUrls.toReversed().map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
  const [admin] = nodes as [FirehoseApi];

  const shares = new ShareTraffic(sharing, analyst, newRandom());
  equal((await admin.call('POST', '/v1/configs', shares.firehose)).status, 201);
  const id = await admin.create(customer, { period: '1m', max_size_mb: 1 }, { retention: '2m' });
  const messages = await own(new FirehoseTraffic(nodes, id, customer, newRandom(), PACE.messages));
  const menus: Record<string, FaultMenu> = {
    cluster: { ...kills, ...database.faults },
    'to SFTP': uploadFaults(customer),
    'from SFTP': files.faults,
    receiver: events.faults,
  };
  const deliveries: PlaceTraffic[] = [];
  for (const [name, start] of Object.entries(DESTINATIONS)) {
    const place = await own(start(newRandom(), 1_000));
    deliveries.push(await own(PlaceTraffic.start(name, place, nodes, newRandom(), PACE.places)));
    menus[`to ${name}`] = deliveries.at(-1)!.faults;
  }
  const forwards: ForwardTraffic[] = [];
  for (const [name, start] of Object.entries(INBOXES)) {
    const inbox = await own(start(newRandom()));
    forwards.push(await own(new ForwardTraffic(stack, newRandom(), name, inbox)));
    await forwards.at(-1)!.start(PACE.forwarding);
    if (Object.keys(inbox.faults).length > 0) menus[`from ${name}`] = inbox.faults;
  }

  const samples: Sample[] = [];
  // A sample fails while a fault has a server down.
  const sample = () =>
    takeSample(stack, postgres, worker, api).then(
      (taken) => console.log(samples.push(taken), JSON.stringify(taken)),
      () => {},
    );
  const firing = Object.entries(menus).map(
    ([name, menu]) => [`faults, ${name}`, fireFaults(menu, newRandom(), PACE.faults)] as const,
  );
  await Promise.all([
    report(Object.fromEntries(firing)).finally(() => faultsEnded.abort()),
    repeat(2 * beatMs, faultsEnded.signal, () => files.step()),
    repeat(3 * beatMs, faultsEnded.signal, () => shares.step()),
    repeat(3 * beatMs, faultsEnded.signal, () => database.step()),
    database.takeOrders(faultsEnded.signal, newRandom()),
    repeat(Math.min(30_000, forMs / 12), faultsEnded.signal, sample),
  ]);

  const growth = judgeGrowth(samples);
  console.table(growth);
  if (growth.some(({ grows }) => grows)) console.log(await largestFolders(stack));
  await report({
    'to SFTP': messages.verify().then(() => messages.counts),
    ...Object.fromEntries(deliveries.map((traffic) => [`to ${traffic.name}`, traffic.verify()])),
    'from SFTP': files.verify(stack),
    ...Object.fromEntries(forwards.map((traffic) => [`from ${traffic.name}`, traffic.verify()])),
    'Delta Sharing': shares.verify(),
    PostgreSQL: database.verify(stack),
  });
  await report({ events: events.verify(stack, [...files.logged, ...database.logged, ...forwards.flatMap(loggedOf)]) });
  console.log('Nothing was lost, doubled or out of order.');
  if (forMs >= 60 * 60_000) {
    ok(samples.length >= LEAST_SAMPLES, `Only ${samples.length} samples were taken.`);
    deepEqual(
      growth.filter(({ grows }) => grows),
      [],
    );
    console.log('Nothing grows.');
  }
} finally {
  faultsEnded.abort();
  for (const part of parts) await Promise.allSettled([part.stop()]);
}
