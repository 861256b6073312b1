import assert from 'node:assert/strict';
import { sourceSchema } from '#dist/jobs/sources/schema.js';

describe('the settings of feeds', () => {
  const faultsOf = (source) =>
    sourceSchema.safeParse(source).error?.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
  const load = { postgres: { connection_string: 'postgres://db.internal/shop', table: 'sales' } };

  const refused = {
    'a circle of needs': [
      { feeds: { a: { needs: 'b' }, b: { needs: ['c'] }, c: { needs: 'b' } } },
      /^feeds.c.needs: .*b needs c needs b$/,
    ],
    'a feed that needs itself': [{ feeds: { a: { needs: 'a' } } }, /a needs a$/],
    'a need that is no feed': [{ feeds: { a: { needs: 'constructor' } } }, /no feed "constructor"/],
    'needs in a lone feed': [{ feed: { needs: 'a' } }, /^feed.needs: /],
    'resent without append': [{ feed: { resent: 'add' } }, /^feed.resent: /],
    'append with deletes': [{ feed: { append: true, deletes: true } }, /^feed.deletes: /],
    'a table without key or append': [{ feed: { load } }, /needs `key`, or else `append: true`/],
  };
  for (const [name, [source, fault]] of Object.entries(refused))
    it(`refuse ${name}`, () => assert.match(faultsOf(source).join('\n'), fault));

  it('take two feeds that need one, and a table without a key under append', () => {
    const feeds = { a: { needs: ['b', 'c'] }, b: { needs: 'd' }, c: { needs: 'd' }, d: { append: true, load } };
    assert.equal(faultsOf({ feeds }), undefined);
  });
});
