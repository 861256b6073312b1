import { spawn, type ChildProcess } from 'node:child_process';
import { open, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { QuaysideError } from '../../domain/failures.js';
import { isRunning } from '../../platform/processes.js';
import type { Settings } from '../../platform/settings.js';
import { isListening, withFreePort } from './ports.js';
import { SERVER_KINDS, type Ports, type ServerName } from './server-kinds.js';

interface ServerRecord {
  pid?: number;
  /** Kept after a stop, so that addresses stay the same from one start to the next. */
  ports: Ports;
}

const START_LIMIT_MS = 90_000;
const STOP_LIMIT_MS = 4_000;
const START_TRIES = 3;

/** One local server of a `QUAYSIDE_HOME`. It outlives the command that started it. Callers hold the home's lock. */
export class ServerProcess {
  /** Set if this process started the server. */
  child: ChildProcess | undefined;
  private readonly recordPath: string;
  private readonly logPath: string;

  constructor(
    private readonly settings: Settings,
    readonly name: ServerName,
    private readonly onLaunch?: () => void,
  ) {
    this.recordPath = join(settings.home, `${name}.json`);
    this.logPath = join(settings.home, `${name}.log`);
  }

  /** Starts it unless it runs, on the ports it last had if they are free, or else on `preferredPorts`. */
  async ensureRunning(preferredPorts = SERVER_KINDS[this.name].usualPorts): Promise<Ports> {
    const record = await this.readRecord();
    if (record && (await isServing(record))) return record.ports;
    const { findServer } = await import('./programs.js');
    const program = await findServer(this.name);
    // Another program may take a port between our look and the server's bind.
    for (let tries = 1; tries <= START_TRIES; tries++) {
      const [port, webPort] = tries === 1 ? (record?.ports ?? preferredPorts) : [0, 0];
      const ports = await withFreePort(port, (free) =>
        withFreePort(webPort, (web) => this.start(program, [free, web])),
      );
      if (ports) return ports;
    }
    const output = (await readFile(this.logPath, 'utf8')).trim().slice(-500);
    throw new QuaysideError(
      'NotRunning',
      `The local ${this.name} server did not start. ${this.logPath} ends: ${output}`,
    );
  }

  async stop(signal = SERVER_KINDS[this.name].stopSignal): Promise<void> {
    const record = await this.readRecord();
    if (!record?.pid || !(await isServing(record))) return;
    process.kill(record.pid, signal);
    const deadline = Date.now() + STOP_LIMIT_MS;
    while (await isRunning(record.pid)) {
      if (Date.now() > deadline) process.kill(record.pid, 'SIGKILL');
      await sleep(10);
    }
    await this.writeRecord({ ports: record.ports });
  }

  private async start(program: string, ports: Ports): Promise<Ports | undefined> {
    const kind = SERVER_KINDS[this.name];
    const { args, env } = kind.command(this.settings, ports);
    await rm(this.logPath, { force: true });
    const output = await open(this.logPath, 'a', 0o600);
    // Its own process group keeps Ctrl-C from it, and its own environment keeps partners' passwords from it.
    const child = spawn(program, args, {
      detached: true,
      stdio: ['ignore', output.fd, output.fd],
      env: { HOME: this.settings.home, PATH: process.env.PATH, ...env },
    });
    this.child = child;
    child.unref();
    await output.close();
    await this.writeRecord({ pid: child.pid, ports });
    this.onLaunch?.();
    const deadline = Date.now() + START_LIMIT_MS;
    const isUp = () => child.exitCode === null && child.signalCode === null;
    while (isUp() && Date.now() < deadline) {
      if ((await kind.isReady(program, ports)) && isUp()) return ports;
      await sleep(20);
    }
    child.kill('SIGKILL');
    return undefined;
  }

  private readRecord(): Promise<ServerRecord | undefined> {
    return readFile(this.recordPath, 'utf8')
      .then((text) => JSON.parse(text) as ServerRecord)
      .catch(() => undefined);
  }

  private writeRecord(record: ServerRecord): Promise<void> {
    return writeFile(this.recordPath, JSON.stringify(record));
  }
}

/** The port counts too: after a reboot the recorded id may be another program's. */
async function isServing({ pid, ports }: ServerRecord): Promise<boolean> {
  return pid !== undefined && (await isRunning(pid)) && isListening(ports[0]);
}
