import assert from 'node:assert/strict';
import { createWriteStream } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Quayside } from '../../client/index.js';
import { TestFeed } from '../../test/support/feeds.js';
import { CLI } from '../../test/support/quayside-process.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { MIB } from '../pull/directories.js';
import { rcloneStoreEnv } from '../rclone.js';
import { Catalogue, CSV } from '../transform/products.js';

interface Reader {
  stack: Stack;
  feed: TestFeed;
  url: string;
  library: Quayside;
  /** Runs a shell command, whose `$0`, `$1`, … are `words`, where `quayside` and rclone find the bucket. */
  shell: (command: string, ...words: string[]) => Promise<string>;
}

const withFeed = (work: (bench: Bench, reader: Reader) => Promise<void>) => async (bench: Bench) => {
  const stack = await Stack.start();
  try {
    const { url } = await stack.serve('up');
    const env = { ...stack.env, ...rcloneStoreEnv(stack) };
    await work(bench, {
      stack,
      feed: await TestFeed.declare(stack, 'feed', { key: ['sku'] }),
      url,
      library: new Quayside({ url, token: stack.env.QUAYSIDE_TOKEN }),
      shell: (command, ...words) => execute('sh', ['-c', command, ...words], { env }),
    });
  } finally {
    await stack.stop();
    await rm(stack.folder, { recursive: true });
  }
};

/** Times each way to save the newest raw version to a file. */
async function compareReads(bench: Bench, reader: Reader, what: string, content: Buffer): Promise<void> {
  const { stack, url, library, shell } = reader;
  const path = join(stack.folder, 'saved');
  const time = (save: () => Promise<unknown>) =>
    bench.median(async () => {
      await execute('sync', ['--file-system', stack.folder]);
      const elapsed = await seconds(save);
      assert.ok(content.equals(await readFile(path)));
      await rm(path);
      return elapsed;
    });
  const redirected = (...command: string[]) => time(() => shell('"$@" > "$0"', path, ...command));
  const peers = { rclone: await redirected(await findPeer('rclone'), 'cat', 'store:quayside/raw/feed/latest.csv') };
  const route = `${url}/v1/history/content?feed=feed&stage=raw`;
  const ways = {
    '`get`': await redirected(process.execPath, CLI, 'get', 'feed', '--stage', 'raw'),
    'the HTTP API': await redirected('curl', '-fsS', '-H', `Authorization: ${stack.env.QUAYSIDE_TOKEN}`, route),
    'the library': await time(async () =>
      pipeline(await library.download('feed', { stage: 'raw' }), createWriteStream(path, { highWaterMark: 2 * MIB })),
    ),
  };
  for (const [way, ours] of Object.entries(ways)) bench.compare({ what: `Read ${what} by ${way}`, ours, peers });
}

export const readSmall = withFeed(async (bench, reader) => {
  const { feed, library, shell } = reader;
  const versions = Array.from({ length: 50 }, () => Buffer.from(`sku\n${bench.bytes(2_000).toString('hex')}\n`));
  for (const version of versions) await feed.record(version);
  await feed.run();
  await compareReads(bench, reader, '4 kB of history', versions.at(-1)!);

  const time = (list: () => Promise<unknown[]>) =>
    bench.median(() => seconds(async () => assert.equal((await list()).length, versions.length)));
  const printed = (...command: string[]) => time(async () => JSON.parse(await shell('"$0" "$@"', ...command)) as []);
  const rclone = await printed(await findPeer('rclone'), 'lsjson', '--metadata', 'store:quayside/raw/feed/history');
  const ways = {
    '`history`': await printed(process.execPath, CLI, 'history', 'feed', '--json'),
    'the library and HTTP API': await time(() => library.history('feed')),
  };
  for (const [way, ours] of Object.entries(ways))
    bench.compare({ what: `List ${versions.length} versions by ${way}`, ours, peers: { rclone } });
});

export const readLarge = withFeed(async (bench, reader) => {
  const content = bench.bytes(bench.scaled(300 * MIB));
  // Not a declared feed, so that no worker tries to read it as records meanwhile.
  await reader.feed.configure({}, { feed: undefined, url: 'https://partner.example.com/' });
  await reader.feed.record(content);
  await compareReads(bench, reader, `${Math.round(content.length / MIB)} MiB of history`, content);
});

export const readRecords = withFeed(async (bench, { stack, feed, library, shell }) => {
  const catalogue = new Catalogue(bench, bench.scaled(500_000));
  await stack.output(['ingest', feed.name, catalogue.write(join(stack.folder, 'products.csv'), 1, CSV)]);
  const time = (count: () => Promise<number>) =>
    bench.median(() => seconds(async () => assert.equal(await count(), catalogue.size)));
  const [rclone, mlr] = [await findPeer('rclone'), await findPeer('mlr')];
  const script = '"$0" cat store:quayside/json/feed/latest.json | "$1" --ijson --onidx count';
  const peer = await time(async () => Number(await shell(script, rclone, mlr)));
  const ours = await time(async () => {
    let count = 0;
    for await (const { sku } of library.records(feed.name)) if (sku) count++;
    return count;
  });
  bench.compare({
    what: `Go through ${catalogue.size} records by the library`,
    ours,
    peers: { 'rclone and Miller': peer },
  });
});
