import { execFile } from 'node:child_process';
import { createCipheriv, createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import type { Environment } from '../platform/settings.js';
import { findProgram, findServer, installPackage } from '../worker/local/programs.js';

export interface Comparison {
  what: string;
  /** Seconds unless given. In a unit that ends in `/s`, more is better. */
  unit?: string;
  ours: number;
  /** The ratio is to the best of these. */
  peers: Record<string, number>;
  /** The least ratio that we aim for. */
  target?: number;
  note?: string;
}

/** What `bench/<suite>/index.ts` exports as `cases`. Each case starts what it needs, checks its output, and cleans up. */
export type Cases = Record<string, (bench: Bench) => Promise<void>>;

const PEERS = {
  rclone: () => findServer('rclone'),
  sftp: async () => `${await installPackage('openssh=10.5p1')}/bin/sftp`,
  ssh: async () => `${await installPackage('openssh=10.5p1')}/bin/ssh`,
  lftp: () => findProgram('lftp', 'lftp=4.9.3'),
  mlr: () => findProgram('mlr', 'miller=6.21.0'),
  qsv: () => findProgram('qsv', 'qsv=14.0.0'),
  'redis-server': () => findProgram('redis-server', 'redis-server=8.8.0'),
  'redis-cli': () => findProgram('redis-cli', 'redis-server=8.8.0'),
  duckdb: () => findProgram('duckdb', 'duckdb-cli=1.5.1'),
};

export class Bench {
  readonly rows: string[][] = [];
  private readonly stream;

  constructor(
    readonly seed: number,
    /** Multiplies the inputs' sizes. */
    readonly scale: number,
    /** How often each contender is timed. */
    readonly runs: number,
  ) {
    this.stream = createCipheriv('aes-256-ctr', createHash('sha256').update(String(seed)).digest(), Buffer.alloc(16));
  }

  /** Bytes that follow from the seed and do not compress. */
  bytes(length: number): Buffer {
    return this.stream.update(Buffer.alloc(length));
  }

  /** From `least` to `most`, both included. */
  integer(least: number, most: number): number {
    return least + (this.bytes(6).readUIntBE(0, 6) % (most - least + 1));
  }

  scaled(size: number): number {
    return Math.max(1, Math.round(size * this.scale));
  }

  /** The median of `runs` results. */
  async median(measure: (run: number) => Promise<number>): Promise<number> {
    const results: number[] = [];
    for (let run = 0; run < this.runs; run++) results.push(await measure(run));
    return results.sort((a, b) => a - b)[Math.floor(results.length / 2)] ?? NaN;
  }

  compare({ what, unit = 's', ours, peers, target, note = '' }: Comparison): void {
    const ratios = Object.values(peers).map((peer) => (unit.endsWith('/s') ? ours / peer : peer / ours));
    const ratio = Math.min(...ratios);
    const show = (value: number) => `${Number(value.toPrecision(3)).toLocaleString('en')} ${unit}`;
    const verdict = target === undefined ? '' : `${target}x, ${ratio >= target ? 'met' : 'MISSED'}`;
    const others = Object.entries(peers).map(([name, value]) => `${name} ${show(value)}`);
    const row = [what, show(ours), others.join('; '), ratios.length > 0 ? `${ratio.toFixed(2)}x` : '', verdict, note];
    this.rows.push(row);
    process.stderr.write(`${row.join(' | ')}\n`);
  }
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export const findPeer = (name: keyof typeof PEERS): Promise<string> => PEERS[name]();

/** Runs a program that must succeed, and resolves to its standard output. */
export async function execute(
  program: string,
  args: string[],
  options: { cwd?: string; env?: Environment } = {},
): Promise<string> {
  const env = { ...process.env, ...options.env };
  return (await promisify(execFile)(program, args, { cwd: options.cwd, env, maxBuffer: Infinity })).stdout;
}

/** The most memory that a running process has held. Linux only. */
export async function peakMemoryMb(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8');
  return Math.round((Number(/^VmHWM:\s+(\d+)/m.exec(status)?.[1]) * 1024) / 1e6);
}
