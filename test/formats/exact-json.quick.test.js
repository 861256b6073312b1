import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import fc from 'fast-check';
import { parseExactly } from '#dist/client/library/exact-json.js';
import { Quayside } from '#dist/client/library/quayside.js';

describe("the library's numbers", () => {
  it('keep every digit in `records` and `changes`, as text where a number cannot', async () => {
    const record =
      '{"id":9007199254740993123,"safe":9007199254740991,"price":12.50,"rates":[0.1234567890123456789,-1e400,1e21],' +
      '"note":"a \\":9007199254740993123,\\\\"}';
    const expected = {
      id: '9007199254740993123',
      safe: 9007199254740991,
      price: 12.5,
      rates: ['0.1234567890123456789', '-1e400', 1e21],
      note: 'a ":9007199254740993123,\\',
    };
    const server = createServer(({ url }, reply) =>
      reply.end(url.includes('changes') ? `{"created":[${record}]}` : `[\n${record}\n]\n`),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    try {
      const quayside = new Quayside({ url: `http://127.0.0.1:${server.address().port}`, token: 'token' });
      const records = [];
      for await (const each of quayside.records('acme/products')) records.push(each);
      assert.deepEqual(records, [expected]);
      assert.deepEqual((await quayside.changes('acme/products', new Date())).created, [expected]);
    } finally {
      server.close().closeAllConnections();
    }
  });

  it('stay numbers wherever a number holds them', () => {
    const number = fc.double({ min: -9e15, max: 9e15, noNaN: true });
    const property = fc.property(fc.array(fc.oneof(number, fc.string(), fc.json())), (values) => {
      const json = JSON.stringify(values);
      assert.deepEqual(parseExactly(json), JSON.parse(json));
    });
    fc.assert(property, { seed: 4, numRuns: 500 });
  });
});
