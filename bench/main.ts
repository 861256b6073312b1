import { randomInt } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { Command } from 'commander';
import { Bench, seconds, type Cases } from './bench.js';

const command = new Command('npm run bench --')
  .description('Times Quayside beside its peers, on inputs made from a seed, and checks every result.')
  .argument('[cases...]', 'suites or cases, such as pull or pull/small; all by default')
  .option('--seed <number>', 'makes the same inputs again', Number, randomInt(2 ** 31))
  .option('--scale <factor>', "multiplies the inputs' sizes", Number, 1)
  .option('--runs <count>', 'times each contender this often, and takes the median', Number, 1)
  .option('--list', 'name the cases and stop')
  .parse();
const { seed, scale, runs, list } = command.opts<{ seed: number; scale: number; runs: number; list?: true }>();
const isWanted = (name: string) =>
  command.args.length === 0 || command.args.some((wanted) => `${name}/`.startsWith(`${wanted}/`));

const wanted: [string, Cases[string]][] = [];
for (const suite of readdirSync(new URL('.', import.meta.url))) {
  const index = new URL(`${suite}/index.js`, import.meta.url);
  if (!existsSync(index)) continue;
  const { cases } = (await import(index.href)) as { cases: Cases };
  for (const [name, run] of Object.entries(cases))
    if (isWanted(`${suite}/${name}`)) wanted.push([`${suite}/${name}`, run]);
}
if (wanted.length === 0) command.error('No such case. --list names them.');

if (list) {
  console.log(wanted.map(([name]) => name).join('\n'));
} else {
  const bench = new Bench(seed, scale, runs);
  console.log(
    `Seed ${seed}, scale ${scale}, ${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}\n`,
  );
  const rows: string[][] = [];
  for (const [name, run] of wanted) {
    // One case that fails must not cost the figures of the others.
    const elapsed = await seconds(() =>
      run(bench).catch((error: unknown) => {
        console.error(error);
        bench.rows.push(['FAILED']);
        process.exitCode = 1;
      }),
    );
    console.error(`${name} took ${Math.round(elapsed)} s`);
    rows.push(...bench.rows.splice(0).map((row) => [name, ...row]));
  }
  const header = ['Case', 'What', 'Quayside', 'Peers', 'Ratio to the best', 'Target', 'Note'];
  for (const row of [header, header.map(() => '---'), ...rows]) console.log(`| ${row.join(' | ')} |`);
}
