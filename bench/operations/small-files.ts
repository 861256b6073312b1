import assert from 'node:assert/strict';
import { mkdir, readFile, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { Quayside } from '../../client/index.js';
import { cachedFeedJournal } from '../../jobs/feed/feed-journal.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { startSftpPartner, type Remote } from '../pull/partner.js';
import { sshOptions } from '../pull/peers.js';
import { rcloneStoreEnv } from '../rclone.js';
import { cpuTime } from './cpu-time.js';

const [RECORDS, AT_ONCE] = [100, 8];

/** One login, which fetches the file and its time. If it is new, one rclone stores all its objects. */
const SCRIPT = `
set -e; name=$1; version=$2; shift 2
mkdir -p "$name"; cd "$name"
"$SFTP" -q -p "$@" "$REMOTE/$name/products.csv" new.csv
cmp -s new.csv last.csv && exit
mkdir -p "$version/raw" "$version/json" "$version/result"
"$MLR" -S --icsv --ifs ';' --ojson --no-jvstack cat new.csv > "$version/json/$version.json"
diff -N last.json "$version/json/$version.json" > "$version/result/$version.diff" || [ $? = 1 ]
ln new.csv "$version/raw/$version.csv"; ln new.csv "$version/raw/latest.csv"
ln "$version/json/$version.json" "$version/json/latest.json"
"$RCLONE" copy -q --no-check-dest --s3-no-head --s3-disable-checksum --transfers 5 "$version" "store:quayside/peer/$name"
mv new.csv last.csv; ln -f "$version/json/$version.json" last.json`;

/** The everyday job: each of many sources has one small file, which becomes a feed's next version. Both run 8 at a time. */
export async function smallFiles(bench: Bench): Promise<void> {
  const names = Array.from({ length: bench.scaled(200) }, (_, place) => `partner_${place}`);
  const each = (work: (name: string) => Promise<unknown>) => pLimit(AT_ONCE).map(names, work);
  const [stack, partner] = await Promise.all([Stack.start(), startSftpPartner({ roundTripMs: 0 })]);
  try {
    const sourceFor = (name: string) => ({
      ...partner.sourceOf({ directory: join(partner.remote.directory, name), max_connections: AT_ONCE }),
      feed: { key: ['sku'] },
    });
    const sources = Object.fromEntries(names.map((name) => [name, sourceFor(name)]));
    await writeFile(join(stack.folder, 'quayside.yaml'), JSON.stringify({ sources }));
    const [up, script] = await Promise.all([stack.serve('up'), peerScript(stack, partner.remote)]);
    await stack.output(['apply']);
    const client = new Quayside({ url: up.url, token: stack.env.QUAYSIDE_TOKEN });

    const runAll = () => each((name) => client.run(name, { waitMs: 60_000 }));
    const rounds: Record<'new' | 'none', { ours: number; peer: number; note: string }>[] = [];
    async function race(version: number) {
      const before = await cpuTime(stack);
      const ours = await seconds(runAll);
      const used = Object.entries(await cpuTime(stack)).map(
        ([part, total]) => `${part} ${Math.round(((total - before[part]!) * 1_000) / names.length)}`,
      );
      const peer = await seconds(() => each((name) => script(name, version)));
      return { ours, peer, note: `ms of CPU for each source: ${used.join(', ')}` };
    }
    // The first version has nothing to be compared with, and is not timed.
    for (let version = 0; version <= bench.runs; version++) {
      await each((name) => offerFile(bench, join(partner.folder, name), version));
      const fresh = await race(version);
      if (version > 0) rounds.push({ new: fresh, none: await race(version) });
    }

    for (const name of names) {
      const { outcomes } = await cachedFeedJournal(stack.services.store, name).refresh();
      assert.deepEqual(
        outcomes.map(({ created, updated }) => created + updated).sort((one, other) => one - other),
        [...rounds.map(() => RECORDS / 10), RECORDS],
      );
      const stored = await stack.services.store.get(`peer/${name}/raw/latest.csv`);
      assert.deepEqual(stored, await readFile(join(partner.folder, name, 'products.csv')));
    }
    for (const kind of ['new', 'none'] as const) {
      const median = (side: 'ours' | 'peer') => bench.median(async (run) => rounds[run]![kind][side]);
      bench.compare({
        what: `${names.length} sources with a feed, and ${kind === 'new' ? 'one small new file each' : 'nothing new'}`,
        ours: await median('ours'),
        peers: { [kind === 'new' ? 'sftp, Miller and rclone' : 'sftp']: await median('peer') },
        target: kind === 'new' ? 2 : undefined,
        note: rounds.at(-1)![kind].note,
      });
    }
  } finally {
    await Promise.all([stack.stop(), partner.stop()]);
  }
}

async function peerScript(stack: Stack, remote: Remote) {
  const [SFTP, ssh, MLR, RCLONE] = await Promise.all((['sftp', 'ssh', 'mlr', 'rclone'] as const).map(findPeer));
  const env = {
    ...rcloneStoreEnv(stack),
    SFTP,
    MLR,
    RCLONE,
    REMOTE: `${remote.username}@127.0.0.1:${remote.directory}`,
  };
  // The key exchange is the one that Quayside uses. OpenSSH's own choice costs more.
  const options = [...sshOptions(remote), '-oKexAlgorithms=curve25519-sha256', '-S', ssh!, '-P', String(remote.port)];
  return (name: string, version: number) =>
    execute('sh', ['-c', SCRIPT, 'sh', name, `v${version}`, ...options], { cwd: stack.folder, env });
}

async function offerFile(bench: Bench, folder: string, version: number): Promise<void> {
  const path = join(folder, 'products.csv');
  const lines = Array.from({ length: RECORDS }, (_, n) => `s${n};${n % 10 === 0 ? bench.integer(1, 1e12) : n}\n`);
  const earlier = new Date(Date.now() - 3_600_000 + version * 60_000);
  await mkdir(folder, { recursive: true });
  await writeFile(path, `sku;price\n${lines.join('')}`);
  await utimes(path, earlier, earlier);
}
