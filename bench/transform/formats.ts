import assert from 'node:assert/strict';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { workbookOf } from '../../test/support/office-files.js';
import { CLI } from '../../test/support/quayside-process.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { findProgram } from '../../worker/local/programs.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { Catalogue, CSV, FIELDS, JSON_ARRAY, XML, type Product } from './products.js';

/** What a data engineer writes for an XML feed. */
const ELEMENT_TREE = `
import json, sys, xml.etree.ElementTree as tree
joint = '['
for _, element in tree.iterparse(sys.argv[1]):
    if element.tag == 'product':
        print(joint + json.dumps({child.tag: child.text for child in element}, ensure_ascii=False))
        joint = ','
        element.clear()
print(']')`;

/** Times `quayside preview` beside a shell command that turns the same file, `$0`, into a JSON array. */
async function race(
  bench: Bench,
  what: string,
  path: string,
  count: number,
  peer: string,
  command: string[],
  options: string[] = [],
) {
  const time = (script: string, ...args: string[]) =>
    bench.median(async () => {
      const elapsed = await seconds(() => execute('sh', ['-c', `${script} > "$0.out"`, path, ...args]));
      const records = JSON.parse(await readFile(`${path}.out`, 'utf8')) as Product[];
      assert.deepEqual([records.length, Object.keys(records.at(-1) ?? {})], [count, FIELDS]);
      await rm(`${path}.out`);
      return elapsed;
    });
  const ours = await time('"$@"', process.execPath, CLI, 'preview', path, ...options);
  const [script = '', ...args] = command;
  bench.compare({
    what: `${count.toLocaleString('en')} ${what} to JSON`,
    ours,
    peers: { [peer]: await time(script, ...args) },
  });
}

export async function formats(bench: Bench): Promise<void> {
  const [mlr, qsv, python] = await Promise.all([
    findPeer('mlr'),
    findPeer('qsv'),
    findProgram('python3', 'python=3.13'),
  ]);
  const folder = scratchFolder('formats');
  const catalogue = new Catalogue(bench, bench.scaled(500_000));
  const { size } = catalogue;
  await race(bench, 'CSV rows', catalogue.write(join(folder, 'a.csv'), 1, CSV), size, 'Miller', [
    '"$1" -S --icsv --ojson --no-jvstack cat "$0"',
    mlr,
  ]);
  await race(bench, 'JSON records', catalogue.write(join(folder, 'a.json'), 1, JSON_ARRAY), size, 'Miller', [
    '"$1" --json --no-jvstack cat "$0"',
    mlr,
  ]);
  await race(
    bench,
    'XML records',
    catalogue.write(join(folder, 'a.xml'), 1, XML),
    size,
    "Python's ElementTree",
    ['"$1" -c "$2" "$0"', python, ELEMENT_TREE],
    ['--records', 'product'],
  );

  const sheet = new Catalogue(bench, bench.scaled(100_000));
  const products = JSON.parse(
    await readFile(sheet.write(join(folder, 'sheet.json'), 1, JSON_ARRAY), 'utf8'),
  ) as Product[];
  const rows = products.map((product) =>
    Object.values({
      ...product,
      price: Number(product.price),
      qty: Number(product.qty),
      updated: new Date(product.updated),
    }),
  );
  await writeFile(join(folder, 'a.xlsx'), workbookOf({ Products: [[...FIELDS], ...rows] }));
  await race(bench, 'XLSX rows', join(folder, 'a.xlsx'), sheet.size, 'qsv excel + Miller', [
    '"$1" excel -q "$0" | "$2" -S --icsv --ojson --no-jvstack cat',
    qsv,
    mlr,
  ]);
  await rm(folder, { recursive: true });
}
