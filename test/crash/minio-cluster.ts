import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { openStore } from '../../platform/store/open-store.js';
import { findServer } from '../../worker/local/programs.js';
import { fireFaults, seededRandom, startCluster, type FaultMenu } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { scratchFolder } from '../support/scratch.js';
import { Stack } from '../support/stack.js';
import { startStoreProxy } from '../support/store-proxy.js';
import { until } from '../support/wait.js';

interface Run {
  seed: number;
  forMs: number;
}
type Outcome = Awaited<ReturnType<typeof loseNodes>>;

/** MinIO refuses peers on loopback. This address exists only in the scenario's own network, which has no way out. */
const HOST = '192.0.2.1';
const PORTS = [9001, 9002, 9003, 9004];
const NETWORK = `ip link set lo up && ip link add nodes type bridge && ip address add ${HOST}/32 dev nodes && ip link set nodes up`;
const IN_OWN_NETWORK = ['--user', '--map-root-user', '--net', 'sh', '-c', `${NETWORK} && exec "$@"`, 'sh'];
/** A node that dies while it writes an object leaves that object locked, until the others let the lock expire. */
const STALE_LOCK_LIMIT_MS = 5 * 60_000;
const THIS_FILE = fileURLToPath(import.meta.url);

/**
 * Sends through a firehose whose bucket is on four MinIO nodes, while one node after another is lost and comes back. The
 * short form loses one for good that only stores, and so leaves no lock to wait for.
 * Throws if a message is lost, doubled or cut.
 */
export async function crashMinioCluster(run: Run): Promise<Outcome | { skipped: string }> {
  try {
    await promisify(execFile)('unshare', [...IN_OWN_NETWORK, 'true']);
  } catch (error) {
    const { stderr, message } = error as Error & { stderr?: string };
    return { skipped: `No network namespace can be made here with unshare and ip: ${stderr?.trim() || message}` };
  }
  // Nothing can be installed from inside.
  await Promise.all([findServer('minio'), findServer('temporal')]);
  const inside = spawn('unshare', [...IN_OWN_NETWORK, process.execPath, THIS_FILE, JSON.stringify(run)], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const [report] = await Promise.all([text(inside.stdout), once(inside, 'close')]);
  if (inside.exitCode !== 0)
    throw new Error(`The MinIO cluster's scenario failed with seed ${run.seed}, as shown above.`);
  return JSON.parse(report) as Outcome;
}

async function loseNodes({ seed, forMs }: Run) {
  const random = seededRandom(seed);
  const minio = await MinioCluster.start();
  // As a load balancer would, it spreads the requests, so that writers of one key race on different nodes.
  const balancer = await startStoreProxy(() => minio.nextNode());
  const env = {
    ...minio.keys,
    MINIO_ENDPOINT: balancer.endpoint,
    QUAYSIDE_DELIVERY_DELAY: '100ms',
    QUAYSIDE_SWEEP_EVERY: '5s',
  };
  const [stack, partner] = await Promise.all([Stack.start({ servers: ['temporal'], env }), startFaultServer()]);
  let traffic: FirehoseTraffic | undefined;
  try {
    const [{ apiUrls }] = await Promise.all([startCluster(stack), minio.untilConnected()]);
    const nodes = apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    const id = await nodes[0]!.create(partner, { period: '1m', max_size_mb: 1 });
    traffic = new FirehoseTraffic(nodes, id, partner, seededRandom(-seed));
    const { counts } = traffic;
    const workGoesOn = async (when: string) => {
      const { accepted, files } = counts;
      await until(
        `work goes on ${when}`,
        () => counts.accepted > accepted + 500 && counts.files > files + 5,
        STALE_LOCK_LIMIT_MS,
      );
    };
    const lose = (port: number) => async () => {
      if (forMs === 0) minio.sendNothingTo(port);
      await workGoesOn('with all nodes');
      await minio.kill(port);
      await workGoesOn(`without the node at ${port}`);
      if (forMs === 0) return;
      await minio.join(port);
      await minio.untilConnected();
      await workGoesOn(`after the node at ${port} came back`);
    };
    const ports = forMs > 0 ? PORTS : [PORTS[Math.floor(random() * PORTS.length)]!];
    const faults: FaultMenu = Object.fromEntries(ports.map((port) => [`lose MinIO node ${port % 10}`, lose(port)]));
    const fired = await fireFaults(faults, random, { forMs });
    await traffic.verify();
    return { fired, ...counts };
  } catch (error) {
    for (const { stderr } of stack.processes) console.error(stderr.split('\n').slice(-5).join('\n'));
    throw error;
  } finally {
    await traffic?.stop().catch(() => {});
    await Promise.all([stack.stop(), partner.stop()]);
    balancer.stop();
  }
}

/** Four nodes with a drive each, of which a write needs three. They end with this process. */
class MinioCluster {
  readonly keys = { MINIO_ACCESS_KEY: 'quayside', MINIO_SECRET_KEY: randomBytes(16).toString('hex') };
  private readonly folder = scratchFolder('cluster');
  private readonly processes = new Map<number, ChildProcess>();
  private serving: number[] = [];
  private requests = 0;

  private constructor(private readonly program: string) {
    process.prependListener('exit', () => this.processes.forEach((node) => node.kill('SIGKILL')));
  }

  static async start(): Promise<MinioCluster> {
    const cluster = new MinioCluster(await findServer('minio'));
    await Promise.all(PORTS.map((port) => cluster.join(port)));
    return cluster;
  }

  nextNode(): string {
    return `http://${HOST}:${this.serving[this.requests++ % this.serving.length]}`;
  }

  /** The node gets requests as soon as it calls itself healthy. */
  async join(port: number): Promise<void> {
    const drives = PORTS.map((one) => `http://${HOST}:${one}${join(this.folder, String(one))}`);
    const env = {
      HOME: this.folder,
      MINIO_ROOT_USER: this.keys.MINIO_ACCESS_KEY,
      MINIO_ROOT_PASSWORD: this.keys.MINIO_SECRET_KEY,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      // Lets the drives be folders of one disk.
      MINIO_CI_CD: 'on',
    };
    const args = ['server', '--quiet', '--address', `${HOST}:${port}`, ...drives];
    this.processes.set(port, spawn(this.program, args, { env, stdio: 'ignore' }));
    const isHealthy = () =>
      fetch(`http://${HOST}:${port}/minio/health/cluster`, { method: 'HEAD' }).then(
        ({ ok }) => ok,
        () => false,
      );
    await until(`the node at ${port} is healthy`, isHealthy, 120_000);
    this.serving.push(port);
  }

  /**
   * A healthy node may reach some drives only seconds later, and until then calls objects missing that are there. Losing
   * another node in that time would be a second fault. Only a write that lands on every drive shows that it is over.
   */
  async untilConnected(): Promise<void> {
    const { MINIO_ACCESS_KEY: accessKey, MINIO_SECRET_KEY: secretKey } = this.keys;
    for (const port of PORTS) {
      const reachesAll = async () => {
        const key = randomUUID();
        const endpoint = `http://${HOST}:${port}`;
        await (await openStore({ endpoint, accessKey, secretKey, bucket: 'looks', region: 'us-east-1' })).put(key, '');
        return PORTS.every((drive) => existsSync(join(this.folder, String(drive), 'looks', key)));
      };
      const look = async () => (await reachesAll().catch(() => false)) || sleep(500, false);
      await until(`the node at ${port} reaches all drives`, look, 120_000);
    }
  }

  async kill(port: number): Promise<void> {
    const node = this.processes.get(port)!;
    if (!node.kill('SIGKILL')) throw new Error(`The node at ${port} had ended by itself.`);
    await once(node, 'exit');
    this.sendNothingTo(port);
  }

  sendNothingTo(port: number): void {
    this.serving = this.serving.filter((other) => other !== port);
  }
}

if (process.argv[1] === THIS_FILE) {
  // The input ends when the process outside does.
  process.stdin.resume().on('end', () => process.exit(1));
  console.log(JSON.stringify(await loseNodes(JSON.parse(process.argv[2]!) as Run)));
  process.exit(0);
}
