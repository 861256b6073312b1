import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { TestFeed } from '#dist/test/support/feeds.js';
import { read } from '#dist/test/support/read-file.js';
import { Stack } from '#dist/test/support/stack.js';

const DATA = fileURLToPath(new URL('../../../../shared/data/', import.meta.url));
const file = (path) => readFileSync(DATA + path);
const countsOf = ({ outcome: { records, created, updated, deleted, errors } }) => [
  records,
  created,
  updated,
  deleted,
  errors,
];

if (!existsSync(DATA)) it.skip('reads the public test files (skipped: ../shared/data is absent)');
else
  describe('the public test files', () => {
    let stack;
    before(async () => {
      stack = await Stack.start();
      await stack.serve('worker');
    });
    after(() => stack.stop());

    it('csv-spectrum reads as its JSON', async () => {
      const names = readdirSync(`${DATA}csv-spectrum/csvs`);
      assert.ok(names.length > 10);
      for (const name of names) {
        const expected = JSON.parse(file(`csv-spectrum/json/${name.replace('.csv', '.json')}`));
        assert.deepEqual((await read(file(`csv-spectrum/csvs/${name}`), {}, name)).records, expected, name);
      }
    });

    it("Istat's communes change as counted", async () => {
      const path = `${DATA}open-data-csv/it-istat-comuni-2019.cp1252.csv`;
      const undeclared = await stack.run(['preview', path]);
      assert.deepEqual([undeclared.status, undeclared.stdout, /`encoding`/.test(undeclared.stderr)], [6, '', true]);
      const text = await stack.output(['preview', path, '--encoding', 'windows-1252']);
      for (const value of ['Števerjan', 'Nabrežina', '"NA"', '"None"']) assert.ok(text.includes(value), value);
      assert.equal(Object.keys(JSON.parse(text)[0]).length, 23);

      const feed = await TestFeed.declare(stack, 'communes', {
        key: 'Codice Comune formato alfanumerico',
        encoding: 'windows-1252',
      });
      assert.deepEqual(countsOf(await feed.add(readFileSync(path))), [7915, 7915, 0, 0, 0]);
      assert.deepEqual(
        countsOf(await feed.add(file('open-data-csv/it-istat-comuni-2020.utf8bom.csv'))),
        [7904, 4, 9, 15, 0],
      );
    });

    it('the banks change as counted, whatever is ignored', async () => {
      for (const [ignore, updated] of [
        [[], 502],
        [['LogoUrl'], 174],
        [['LogoUrl', 'DateUpdated'], 22],
      ]) {
        const feed = await TestFeed.declare(stack, `banks-${String(updated)}`, { key: 'COMPE', ignore });
        assert.equal((await feed.add(file('xml-feeds/bancos-2026-05-10.xml'), 'banks.xml')).created[0].COMPE, '001');
        assert.deepEqual(countsOf(await feed.add(file('xml-feeds/bancos-2026-08-22.xml'), 'banks.xml')), [
          511,
          9,
          updated,
          0,
          0,
        ]);
      }
    });

    it("calamine's workbooks give their dates, sheets and texts", async () => {
      const cells = async (name, settings) =>
        (await read(file(`xlsx-calamine/${name}.xlsx`), settings)).records.map(Object.values);
      for (const name of ['date', 'date_1904'])
        assert.deepEqual(
          (await cells(name)).map(([first]) => first),
          ['2021-01-01', '2021-01-02', '255:10:10'],
        );
      assert.deepEqual((await cells('any_sheets'))[0], ['1', '2']);
      assert.deepEqual(await cells('issues', { sheet: 'issue2', header_row: 0 }), [
        ['1', 'a'],
        ['2', 'b'],
        ['3', 'c'],
      ]);
      assert.deepEqual((await cells('issues')).flat(), ['1', '1.5', 'ab', 'false', 'test', '2016-10-20']);
      assert.deepEqual(await cells('header-row'), [['put data here', '1', '2', '3']]);
      await assert.rejects(cells('empty_sheet'), /is empty/);
    });
  });
