import assert from 'node:assert/strict';
import { read } from '#dist/test/support/read-file.js';

describe('a file that invites a silent misread', () => {
  const refused = {
    'rows between two stray quotes': ['id,name,qty\n1,"Best pipe,5\n2,Nut,6\n3,Pipe 12",7\n', {}, /Set `quotes`/],
    'a second export with its columns swapped': ['id,name\n1,a\nname,id\nb,2\n', {}, /another order/],
    'no header and no key': ['A1;Bolt;5\nA2;Nut;6\n', {}, /`header_row`/],
    'one XML order whose lines have the key too': [
      '<export><order><id>1</id><line><id>a</id></line><line><id>b</id></line></order></export>',
      { key: 'id' },
      /`records`/,
    ],
    'one JSON order whose lines have the key too': [
      '{"id":1,"lines":[{"id":"a"},{"id":"b"}]}',
      { key: 'id' },
      /`records`/,
    ],
  };
  for (const [name, [content, settings, cause]] of Object.entries(refused)) {
    it(`is refused with ${name}`, () => assert.rejects(read(content, settings), cause));
  }

  const ORDER = [{ order: '1', name: 'a', qty: '2' }];
  const readAs = {
    "a summary line that holds the key's name": [
      'Order;4711;\nDate;today;\n\norder;name;qty\n1;a;2\n',
      { key: 'order' },
      ORDER,
    ],
    'an accented header that comes again after a byte-order mark': [
      'réf;désignation\n1;a\n\uFEFFréf;désignation\n',
      {},
      [{ réf: '1', désignation: 'a' }],
    ],
    'an empty typed element with an attribute': [
      '<r><o><pay unit="EUR"/></o></r>',
      { records: 'o', other_columns: 'drop', columns: { pay: { type: 'number' } } },
      [{ pay: null }],
    ],
    "stray text beside a column's element": [
      '<r><o><at><city>B</city> (remote)</at></o></r>',
      { records: 'o', other_columns: 'drop', columns: { city: { from: 'at.city' } } },
      [{ city: 'B' }],
    ],
    'two-digit years that come first': [
      'id,day\n1,27-Jan-31\n2,270131\n',
      { other_columns: 'drop', columns: { day: { type: 'date', date_format: 'YY-MM-DD' } } },
      [{ day: '2027-01-31' }, { day: '2027-01-31' }],
    ],
  };
  for (const [name, [content, settings, expected]] of Object.entries(readAs)) {
    it(`is read rightly with ${name}`, async () => {
      const { records, errors } = await read(content, settings);
      assert.deepEqual([records, errors], [expected, []]);
    });
  }

  it('reports a row that an unquoted separator shifted into a blank last column', async () => {
    const { records, errors } = await read('sku,name,price,note\n1,Bolt,5,\n2,Nut, large,6,\n3,Pin,7,\n', {});
    assert.deepEqual([records.map(({ sku }) => sku), errors.map(({ line }) => line)], [['1', '3'], [3]]);
  });
});
