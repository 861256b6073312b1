import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { read } from '#dist/test/support/read-file.js';

const factsOf = async (...given) => (await read(...given)).facts;

describe('what reading tells of a file', () => {
  const endings = {
    'a whole table': ['a,b\n1,2\n\n', { line: 2, hasLineEnd: true, isShort: false }],
    'a table cut in its last cell': ['a,b\n1,2\n3,4', { line: 3, hasLineEnd: false, isShort: false }],
    'a table cut before its last cell': ['a,b,c\n1,2,3\n4,5', { line: 3, hasLineEnd: false, isShort: true }],
    'a header alone': ['a,b', { line: 1, hasLineEnd: false, isShort: false }],
    'a table for DOS': ['a,b\r\n1,2\x1a', { line: 2, hasLineEnd: true, isShort: false }],
    'a short row of totals': ['a,b,c\nx,2,3\ny,2,3\nTotal,4', { line: 4, hasLineEnd: false, isShort: false }],
    'whole JSON Lines': ['{"a":1}\n{"a":2}\n ', { line: 2, hasLineEnd: true, isShort: false }, 'a.jsonl'],
    'cut JSON Lines': ['{"a":1}\n{"a":', { line: 2, hasLineEnd: false, isShort: true }, 'a.jsonl'],
    'a compressed table': [gzipSync('a,b\n1,2'), undefined],
    XML: ['<r><o><a>1</a></o></r>', undefined],
  };
  for (const [name, [content, ending, fileName]] of Object.entries(endings)) {
    it(`gives the ending of ${name}`, async () =>
      assert.deepEqual((await factsOf(content, {}, fileName)).ending, ending));
  }

  it('counts the rows about the table apart from the bad ones', async () => {
    const { errors, setAside, isTable } = await factsOf('sku,qty\nA1,5\nA2,5,6\nA3,1\nTotal,6\n', { key: 'sku' });
    assert.deepEqual({ errors, setAside, isTable }, { errors: 2, setAside: 1, isTable: true });
  });

  it("names the file's own fields, and the columns that nothing fills", async () => {
    const columns = { id: { from: 'No' }, city: { from: 'at.city', required: false } };
    const table = await factsOf('No,,name\n1,,a\n', { columns, other_columns: 'drop' });
    assert.deepEqual([table.fileFields, table.unfilled], [['No', 'name'], ['city']]);
    const tree = await factsOf('[{"at":{"city":"B"}},{"name":"a"}]', { columns, other_columns: 'drop' });
    assert.deepEqual([tree.fileFields, tree.unfilled], [['at', 'name'], ['id']]);
  });

  it('takes an empty file as no records only where nothing is deleted and no trailer is due', async () => {
    const memory = { names: ['sku', 'qty'], absent: ['qty'], recordsPath: 'offer' };
    for (const content of ['', '\uFEFF\r\n', '\n'.repeat(9000), gzipSync(''), Buffer.from('\uFEFF\n', 'utf16le')]) {
      const { records, facts } = await read(content, { key: 'sku', deletes: false }, 'a.csv', memory);
      assert.deepEqual({ records, memory: facts.memory }, { records: [], memory });
      await assert.rejects(read(content, { key: 'sku' }), /it is empty/);
      await assert.rejects(read(content, { key: 'sku', deletes: false, trailer: 'END' }), /it is empty|no trailer/);
    }
    await assert.rejects(read(Buffer.alloc(100), { deletes: false }), { type: 'BadData' });
  });

  it('drops the character that ends a file written for DOS', async () => {
    const text = 'sku,qty\r\nA1,5\r\nA2,6\x1a';
    for (const [content, settings] of [[text], [`${text}\x1a`, { encoding: 'windows-1252' }], ['[{"qty":"6"}]\x1a']])
      assert.equal((await read(content, settings)).records.at(-1).qty, '6');
  });
});
