import assert from 'node:assert/strict';
import fc from 'fast-check';
import { read } from '#dist/test/support/read-file.js';

describe('a separator of several characters', () => {
  for (const separator of ['|@|', '~|~', '|~', '::', '~', '¦', '\x01']) {
    it(`is named in a refusal, and read once it is set: ${JSON.stringify(separator)}`, async () => {
      const content = `sku${separator}name\nA1${separator}Bolt\n`;
      const { message } = await read(content).catch((error) => error);
      assert.ok(message.endsWith(`separated by ${JSON.stringify(separator)}. Set \`separator\`.`), message);
      assert.deepEqual((await read(content, { separator })).records, [{ sku: 'A1', name: 'Bolt' }]);
    });
  }

  it('is not suspected in names and values that hold symbols', async () => {
    for (const content of ['#,name\n1,a\n', 'Item #,name\n1,a\n', 'id,@,x\n1,b,c\n', 'a,,b\n1,,2\n', 'Order#\nA#1\n'])
      assert.equal((await read(content)).records.length, 1, content);
  });
});

describe('a quote after a backslash', () => {
  const cells = { '"Pipe 3\\" wide"': 'Pipe 3" wide', '"Pipe 3\\""': 'Pipe 3"', '"3\\", wide"': '3", wide' };
  for (const [cell, name] of Object.entries(cells)) {
    it(`is reported with its column and \`escape\`, which reads it: ${cell}`, async () => {
      const content = `sku,name\nA1,Bolt\nA2,${cell}\nA3,"Nut"\n`;
      const [{ reason }] = (await read(content, { key: 'sku' })).errors;
      assert.match(reason, /"name" .* backslash.*set `escape: "\\\\"`/);
      const { records, errors } = await read(content, { key: 'sku', escape: '\\' });
      assert.deepEqual({ record: records[1], errors }, { record: { sku: 'A2', name }, errors: [] });
    });
  }

  it('ends a Windows path by default, and other backslashes stay under `escape`', async () => {
    assert.equal((await read('id,path\n1,"C:\\in\\"\n')).records[0].path, 'C:\\in\\');
    assert.equal((await read('id,path\n1,C:\\in\\new\n', { escape: '\\' })).records[0].path, 'C:\\in\\new');
  });

  it('is read back among any cells, with any separator, wherever a chunk ends', async () => {
    const cell = fc.string({ unit: fc.constantFrom('a', '"', ',', '|', '@', '\n', '\r', '\\', '§', 'é') });
    const cases = fc.tuple(
      fc.array(fc.tuple(cell, cell), { minLength: 1 }),
      fc.constantFrom(',', '|@|', '||', '§'),
      fc.boolean(),
      fc.nat(80),
    );
    const property = fc.asyncProperty(cases, async ([pairs, separator, isQuoted, shift]) => {
      const rows = [['x'.repeat(2 ** 18 - 100 + shift), ''], ...pairs].map(([a, b], id) => ({ id: `r${id}`, a, b }));
      const escaped = (character) => (`"\\\r\n${separator}`.includes(character) ? `\\${character}` : character);
      const written = (text) => (isQuoted ? `"${text.replace(/["\\]/g, '\\$&')}"` : text.replace(/./gs, escaped));
      const lines = rows.map(({ id, a, b }) => [written(a), written(b), id].join(separator));
      const content = [['a', 'b', 'id'].join(separator), ...lines].join('\n');
      assert.deepEqual((await read(content, { key: 'id', separator, escape: '\\' })).records, rows);
    });
    await fc.assert(property, { seed: 4, numRuns: 150 });
  });
});

describe('a file that is only named .xls', () => {
  const TABLE = '<table><tr><th>sku</th></tr><tr><td>A1</td></tr></table>';
  it('is refused if it is a web archive', () =>
    assert.rejects(read('MIME-Version: 1.0\nContent-Type: multipart/related\n', {}, 'a.xls'), /web archive/));

  it('is not suspected in XML that is called table, or that holds HTML', async () => {
    assert.equal((await read('<table><row><a>1</a></row><row><a>2</a></row></table>')).records.length, 2);
    assert.equal((await read(`<jobs><job><text>See ${TABLE}</text></job></jobs>`)).records.length, 1);
  });
});
