import { join } from 'node:path';
import { createLog } from '../../platform/log.js';
import type { Services } from '../../platform/services.js';
import { readSettings, type Environment } from '../../platform/settings.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import type { ServerName } from '../../worker/local/server-kinds.js';
import { ServerProcess } from '../../worker/local/server-process.js';
import { openServices } from '../../worker/open-services.js';
import { QuaysideProcess, type Finished } from './quayside-process.js';
import { scratchFolder } from './scratch.js';

export interface StackOptions {
  /** Which servers to start. By default both; tests of the bucket alone leave out Temporal. */
  servers?: ServerName[];
  /** For every command of this stack. */
  env?: Environment;
}

/** The servers are detached, so they would outlive a run that is interrupted. */
const ownServers = new Set<ServerProcess>();
process.prependListener('exit', () => {
  for (const { child } of ownServers) child?.kill('SIGKILL');
});

/** A real Temporal and MinIO of its own, on free ports, and real `quayside` processes that use them. */
export class Stack {
  /** The commands' working directory: `quayside.yaml` goes here, and `inputs/` appears here. */
  readonly folder = scratchFolder('stack');
  readonly env: Environment;
  /** For looking into the bucket and Temporal from the test's own process. */
  services!: Services;
  readonly processes: QuaysideProcess[] = [];
  private readonly servers: Record<ServerName, ServerProcess>;

  private constructor(env: Environment = {}) {
    const home = join(this.folder, '.quayside');
    const local = readSettings({ QUAYSIDE_HOME: home });
    this.servers = { temporal: new ServerProcess(local, 'temporal'), minio: new ServerProcess(local, 'minio') };
    this.env = {
      QUAYSIDE_HOME: home,
      INPUTS_DIR: join(this.folder, 'inputs'),
      QUAYSIDE_LISTEN: `${LOOPBACK}:0`,
      QUAYSIDE_TOKEN: local.adminToken,
      QUAYSIDE_SECRET_KEY: local.secretKeys[0]?.toString('base64'),
      MINIO_ACCESS_KEY: local.store.accessKey,
      MINIO_SECRET_KEY: local.store.secretKey,
      // Where Temporal is left out, nothing may reach for the default address, which could be somebody's server.
      TEMPORAL_ADDRESS: `${LOOPBACK}:0`,
      ...env,
    };
  }

  /** Starts the servers only: `serve` adds workers and API nodes. */
  static async start({ servers = ['temporal', 'minio'], env }: StackOptions = {}): Promise<Stack> {
    const stack = new Stack(env);
    await Promise.all(servers.map((name) => stack.startServer(name)));
    stack.services = await openServices(readSettings(stack.env), createLog({ QUAYSIDE_LOG_LEVEL: 'silent' }, 'text'), {
      retries: true,
    });
    return stack;
  }

  /** After `killServer`, it comes back on the same port with the same data. */
  async startServer(name: ServerName): Promise<void> {
    ownServers.add(this.servers[name]);
    const [port, webPort] = await this.servers[name].ensureRunning([0, 0]);
    if (name === 'minio') this.env.MINIO_ENDPOINT = `http://${LOOPBACK}:${port}`;
    else
      Object.assign(this.env, {
        TEMPORAL_ADDRESS: `${LOOPBACK}:${port}`,
        TEMPORAL_UI_URL: `http://${LOOPBACK}:${webPort}`,
      });
  }

  killServer(name: ServerName): Promise<void> {
    return this.servers[name].stop('SIGKILL');
  }

  serve(command: 'up' | 'worker' | 'api' = 'up', env: Environment = {}): Promise<QuaysideProcess> {
    return this.spawn([command], env).ready();
  }

  spawn(args: string[], env: Environment = {}): QuaysideProcess {
    const started = new QuaysideProcess(args, { cwd: this.folder, env: { ...this.env, ...env } });
    this.processes.push(started);
    return started;
  }

  /** Runs a command to its end, whatever its exit status. */
  run(args: string[], env: Environment = {}): Promise<Finished> {
    return this.spawn(args, env).finished;
  }

  /** Runs a command that must succeed, and resolves to its standard output. */
  async output(args: string[], env: Environment = {}): Promise<string> {
    const { status, stdout, stderr } = await this.run(args, env);
    if (status !== 0) throw new Error(`quayside ${args.join(' ')} ended with status ${status}:\n${stderr}`);
    return stdout;
  }

  async keys(prefix = ''): Promise<string[]> {
    return (await this.services.store.listAll(prefix)).map(({ key }) => key);
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.map((running) => running.stop('SIGKILL')));
    await this.services?.temporal.connection.close();
    await Promise.all([this.killServer('temporal'), this.killServer('minio')]);
  }
}
