import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { workbookOf } from '../../test/support/office-files.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { findProgram } from '../../worker/local/programs.js';
import type { Bench } from '../bench.js';
import { Catalogue, CSV, FIELDS, JSON_ARRAY, XML } from './products.js';
import { MILLER_CSV, race } from './race.js';

/** What a data engineer writes for an XML feed. */
const ELEMENT_TREE = `
import json, sys, xml.etree.ElementTree as tree
joint = "["
for _, element in tree.iterparse(sys.argv[1]):
    if element.tag == "product":
        print(joint + json.dumps({child.tag: child.text for child in element}, ensure_ascii=False))
        joint = ","
        element.clear()
print("]")`;

export async function formats(bench: Bench): Promise<void> {
  const python = await findProgram('python3', 'python=3.13');
  const folder = scratchFolder('formats');
  const catalogue = new Catalogue(bench, bench.scaled(500_000));
  const expected = { count: catalogue.size, last: catalogue.product(catalogue.size - 1) };
  await race(bench, {
    ...expected,
    what: 'CSV rows',
    path: catalogue.write(join(folder, 'a.csv'), 1, CSV),
    peers: { Miller: `${MILLER_CSV} cat "$0"` },
  });
  await race(bench, {
    ...expected,
    what: 'JSON records',
    path: catalogue.write(join(folder, 'a.json'), 1, JSON_ARRAY),
    peers: { Miller: 'mlr --json --no-jvstack cat "$0"' },
  });
  await race(bench, {
    ...expected,
    what: 'XML records',
    path: catalogue.write(join(folder, 'a.xml'), 1, XML),
    options: ['--records', 'product'],
    peers: { "Python's ElementTree": `"${python}" -c '${ELEMENT_TREE}' "$0"` },
  });
  await rm(folder, { recursive: true });
}

export async function xlsx(bench: Bench): Promise<void> {
  const folder = scratchFolder('xlsx');
  const path = join(folder, 'a.xlsx');
  const catalogue = new Catalogue(bench, bench.scaled(100_000));
  const rows = Array.from({ length: catalogue.size }, (_, position) => {
    const product = catalogue.product(position);
    const { price, qty, updated } = product;
    return Object.values({ ...product, price: Number(price), qty: Number(qty), updated: new Date(updated) });
  });
  await writeFile(path, workbookOf({ Products: [[...FIELDS], ...rows] }));
  const last = catalogue.product(catalogue.size - 1);
  await race(bench, {
    what: 'XLSX rows',
    path,
    count: catalogue.size,
    last: { ...last, price: String(Number(last.price)) },
    peers: { 'qsv excel + Miller': `qsv excel -q "$0" | ${MILLER_CSV} cat` },
  });
  await rm(folder, { recursive: true });
}
