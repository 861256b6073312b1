import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { Environment } from '../../platform/settings.js';
import { until } from './wait.js';

export const CLI = fileURLToPath(new URL('../../client/quayside.cjs', import.meta.url));

export interface Finished {
  status: number | null;
  stdout: string;
  stderr: string;
}

const INSTALL_AND_START_MS = 15 * 60_000;

/** A test's command ends before V8's optimiser pays off, and that is a sixth of its cost. Benchmarks keep it. */
const flagsFor = ([command = '']: string[]): string[] =>
  process.env.MOCHA_WORKER_ID && !['up', 'worker', 'api'].includes(command) ? ['--no-opt'] : [];

const alive = new Set<ChildProcessWithoutNullStreams>();
process.prependListener('exit', () => alive.forEach((child) => child.kill('SIGKILL')));

/** The real `quayside` command. It sees only `env`, so nothing of the developer's own set-up reaches it. */
export class QuaysideProcess {
  readonly child: ChildProcessWithoutNullStreams;
  readonly finished: Promise<Finished>;
  stdout = '';
  stderr = '';

  constructor(args: string[], options: { cwd: string; env: Environment }) {
    const { PATH, HOME, XDG_CACHE_HOME } = process.env;
    this.child = spawn(process.execPath, [...flagsFor(args), CLI, ...args], {
      cwd: options.cwd,
      env: { PATH, HOME, XDG_CACHE_HOME, AWS_EC2_METADATA_DISABLED: 'true', ...options.env },
    });
    alive.add(this.child);
    this.child.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text));
    this.child.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    this.finished = new Promise((resolve) =>
      this.child.on('close', (status) => {
        alive.delete(this.child);
        resolve({ status, stdout: this.stdout, stderr: this.stderr });
      }),
    );
  }

  /** For `up` and `api`, once ready. */
  get url(): string {
    return /^API.*(http:\S+)/m.exec(this.stdout)?.[1] ?? '';
  }

  async ready(): Promise<this> {
    await until(
      'quayside is ready',
      () => this.stdout.includes('ready') || !alive.has(this.child),
      INSTALL_AND_START_MS,
    );
    if (!alive.has(this.child)) throw new Error(`quayside ended before it was ready:\n${this.stderr}`);
    return this;
  }

  /** `SIGKILL` is a crash. */
  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<Finished> {
    this.child.kill(signal);
    return this.finished;
  }
}
