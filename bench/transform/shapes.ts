import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { startGnuPg } from '../../test/support/gnupg.js';
import { scratchFolder } from '../../test/support/scratch.js';
import type { Bench } from '../bench.js';
import { Catalogue, CSV } from './products.js';
import { MILLER_CSV, race, type Race } from './race.js';

const MILLER = { Miller: `${MILLER_CSV} cat "$0"` };
const WORDS = 'the of delivery within crème Größe año naïve 価格 доставка 12" "new" box, pallet. and for'.split(' ');

async function writeTable(path: string, records: Record<string, string>[]): Promise<Omit<Race, 'what'>> {
  const last = records.at(-1) ?? {};
  const cell = (text: string) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const rows = [Object.keys(last), ...records.map((record) => Object.values(record))];
  await writeFile(path, rows.map((cells) => `${cells.map(cell).join(',')}\n`).join(''));
  return { path, count: records.length, last, peers: MILLER };
}

/** Tables that are not a catalogue. */
export async function shapes(bench: Bench): Promise<void> {
  const folder = scratchFolder('shapes');
  const path = join(folder, 'a.csv');
  const table = (rows: number, fields: () => [string, string][]) =>
    writeTable(
      path,
      Array.from({ length: rows }, (_, row) => Object.fromEntries([['id', `r${row}`], ...fields()])),
    );
  const measures = () =>
    Array.from(bench.bytes(400), (byte, at): [string, string] => [`m_${at}`, byte < 64 ? '' : String(byte * at)]);
  const prose = () =>
    Array.from(bench.bytes(bench.integer(20, 600)), (byte) => WORDS[byte % 16] + (byte < 12 ? '\n' : ' ')).join('');

  await race(bench, { what: 'rows', ...(await table(20, () => measures().slice(0, 6))) });
  await race(bench, { what: 'rows of 400 columns', ...(await table(bench.scaled(12_000), measures)) });
  await race(bench, {
    what: 'long quoted texts',
    ...(await table(bench.scaled(30_000), () => [['text', prose()]])),
  });
  await rm(folder, { recursive: true });
}

/** The catalogue, in the wrappings that partners give it. */
export async function wrapped(bench: Bench): Promise<void> {
  const folder = scratchFolder('wrapped');
  const catalogue = new Catalogue(bench, bench.scaled(500_000));
  const plain = catalogue.write(join(folder, 'a.csv'), 1, CSV);
  const expected = { count: catalogue.size, last: catalogue.product(catalogue.size - 1) };
  const [legacy, gzipped, encrypted] = [join(folder, 'legacy.csv'), `${plain}.gz`, `${plain}.pgp`];

  await writeFile(legacy, await readFile(plain, 'utf8'), 'latin1');
  await race(bench, {
    ...expected,
    what: 'rows in windows-1252',
    path: legacy,
    options: ['--encoding', 'windows-1252'],
    peers: { 'iconv + Miller': `iconv -f windows-1252 -t utf-8 "$0" | ${MILLER_CSV} cat` },
  });

  await writeFile(gzipped, gzipSync(await readFile(plain)));
  await race(bench, { ...expected, what: 'gzipped rows', path: gzipped, peers: MILLER });

  const gpg = await startGnuPg();
  try {
    const { fingerprint, privateKey } = await gpg.generateKey();
    await gpg.run('--recipient', fingerprint, '--output', encrypted, '--encrypt', plain);
    const config = join(folder, 'quayside.yaml');
    await writeFile(config, JSON.stringify({ sources: { partner: { feed: {}, pgp: { private_key: privateKey } } } }));
    await race(bench, {
      ...expected,
      what: 'PGP-encrypted rows',
      path: encrypted,
      options: ['--config', config, '--feed', 'partner'],
      peers: { 'GnuPG + Miller': `${gpg.command} --decrypt "$0" | ${MILLER_CSV} cat` },
    });
  } finally {
    await gpg.stop();
  }
  await rm(folder, { recursive: true });
}
