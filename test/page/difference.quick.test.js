import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { transformSync } from 'esbuild';
import fc from 'fast-check';

// The build has the page only as one bundle, which needs a browser.
const { code } = transformSync(readFileSync(new URL('../../page/difference.ts', import.meta.url)), { loader: 'ts' });
const { difference } = await import(`data:text/javascript,${encodeURIComponent(code)}`);

const marked = (before, after) =>
  difference(before, after).flatMap((stretch) => (stretch.differs ? [[stretch.before, stretch.after]] : []));

describe('the difference of two values', () => {
  it('loses no character, splits none, and marks exactly the stretches that differ', () => {
    const text = fc.string({
      unit: fc.constantFrom('a', 'b', 'word', ' ', '\n', 'é', '\u0301', '😀', '😁'),
      maxLength: 60,
    });
    const holds = (before, after) => {
      const stretches = difference(before, after);
      assert.equal(stretches.map((one) => one.before).join(''), before);
      assert.equal(stretches.map((one) => one.after).join(''), after);
      for (const one of stretches) {
        assert.equal(one.differs, one.before !== one.after);
        assert.ok(one.before.isWellFormed() && one.after.isWellFormed());
      }
    };
    fc.assert(fc.property(text, text, holds), { seed: 1, numRuns: 2_000 });
  });

  it('marks whole words, and single letters of what is too long to be a word', () => {
    assert.deepEqual(marked('a red box at 3.97', 'a blue box at 4.13'), [
      ['red', 'blue'],
      ['3.97', '4.13'],
    ]);
    const run = 'abcdefghij'.repeat(70);
    assert.deepEqual(marked(run + run, `${run}X${run}`), [['', 'X']]);
  });

  it('marks all between the ends of two texts that are too long to compare', () => {
    const [before, after] = ['one two ', 'three four '].map((words) => `start ${words.repeat(50_000)}end`);
    assert.deepEqual(
      difference(before, after).map(({ differs }) => differs),
      [false, true, false],
    );
  });
});
