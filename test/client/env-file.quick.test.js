import assert from 'node:assert/strict';
import fc from 'fast-check';
import { parseEnvFile } from '#dist/formats/env-file.js';

const parse = (text) => Object.fromEntries(parseEnvFile(text));

describe('a .env file', () => {
  it('keeps # and = inside a value, and drops real comments', () => {
    const text =
      '# note\r\nA=p#w\r\nB=#first\r\n\r\nexport C = a=b  # why\r\nD="x # y" #note\r\nE=\r\nF=\'two\nlines\'';
    assert.deepEqual(parse(text), { A: 'p#w', B: '#first', C: 'a=b', D: 'x # y', E: '', F: 'two\nlines' });
  });

  for (const [line, cause] of [
    ['A=pass #word', /line 2: is the # in A part of its value/],
    ['A="pass"word"', /line 2: the quotes around A/],
    ["A='never closed", /line 2: the quotes around A/],
    ['just words', /line 2: expected NAME=value/],
  ]) {
    it(`refuses ${line} without quoting it`, () => {
      assert.throws(
        () => parse(`OK=1\n${line}\n`),
        (error) => cause.test(error.message) && !error.message.includes('word'),
      );
    });
  }

  it('gives back any value without spaces or quotes whole', () => {
    const value = fc.string({ minLength: 1 }).filter((text) => !/[\s"']/.test(text));
    fc.assert(
      fc.property(value, (text) => parse(`A=${text}\n`).A === text),
      { seed: 1 },
    );
  });
});
