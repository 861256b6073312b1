import assert from 'node:assert/strict';
import { tableClashes } from '#dist/jobs/feed/shared-tables.js';

const loading = (name, connection_string, table, more) => ({
  name,
  feed: { key: ['id'], load: { postgres: { connection_string, table, ...more } } },
});

describe('two feeds and one table', () => {
  const first = loading('a', 'postgres://shop:secret@db.internal/shop', 'products');
  const clash = [{ table: 'products', feeds: ['a', 'b'] }];

  const same = {
    'another user and password': ['postgresql://other:p%40ss@db.internal/shop?sslmode=require', 'products'],
    'the default port, and capitals in the host': ['postgres://u@DB.internal:5432/shop', 'products'],
    'the default schema, and capitals in the table': ['postgres://u@db.internal/shop', 'public.Products'],
    "the user's own database": ['postgres://shop@db.internal', 'products'],
    'a host among the parameters': ['postgres://u:p@/sh%6Fp?host=db.internal&port=5432', 'products'],
  };
  for (const [name, target] of Object.entries(same))
    it(`clash despite ${name}`, () => assert.deepEqual(tableClashes([first, loading('b', ...target)]), clash));

  const other = {
    host: ['postgres://u@replica.internal/shop', 'products'],
    port: ['postgres://u@db.internal:5433/shop', 'products'],
    database: ['postgres://u@db.internal/Shop', 'products'],
    schema: ['postgres://u@db.internal/shop', 'staging.products'],
    'search path': ['postgres://u@db.internal/shop?options=-c%20search_path%3Dstaging,public', 'products'],
    table: ['postgres://u@db.internal/shop', 'prices'],
  };
  for (const [name, target] of Object.entries(other))
    it(`do not clash with another ${name}`, () => assert.deepEqual(tableClashes([first, loading('b', ...target)]), []));

  const withConstant = (value, key = ['id', 'supplier']) => ({ key, columns: { supplier: { value } } });
  const pairs = {
    'keys with a constant that differs': [withConstant('acme'), withConstant('zeta'), []],
    'keys with one constant': [withConstant('acme'), withConstant('ACME'), clash],
    'keys with one number in two spellings': [withConstant('7'), withConstant('007'), clash],
    'a constant that is not in both keys': [withConstant('acme'), withConstant('zeta', ['id']), clash],
    'two that append': [{ append: true }, { append: true }, []],
    'only one that appends': [{ append: true }, {}, clash],
  };
  for (const [name, [one, other, expected]] of Object.entries(pairs))
    it(`${expected.length > 0 ? 'clash' : 'do not clash'} with ${name}`, () => {
      const feedWith = (feed, more) => ({ name: feed, feed: { ...first.feed, ...more } });
      assert.deepEqual(tableClashes([feedWith('a', one), feedWith('b', other)]), expected);
    });

  it('clash under every name of this machine, unless all of them say that they share', () => {
    const pair = (a, b) => [
      loading('a', 'postgres://localhost/shop', 'products', { shared: a }),
      loading('b', 'postgres://127.0.0.1/shop', 'products', { shared: b }),
    ];
    assert.deepEqual(tableClashes(pair(true, undefined)), clash);
    assert.deepEqual(tableClashes(pair(true, true)), []);
  });
});
