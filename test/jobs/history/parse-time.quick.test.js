import assert from 'node:assert/strict';
import { parseSince, parseTime } from '#dist/jobs/history/parse-time.js';

describe('a time that a user asks for', () => {
  it('keeps its offset if a URL has turned the plus into a space', () => {
    for (const text of ['2027-01-05T05:14:24+01:00', '2027-01-05T05:14:24 01:00', '2027-01-05 05:14 01:00'])
      assert.match(parseTime(text), /^2027-01-05T04:14:(24|00)Z$/);
    assert.equal(parseTime('2027-01-05 05:14'), '2027-01-05T05:14:00Z');
  });

  it('may be an age, but not a bare number', () => {
    const earliestMs = Date.now() - 7 * 86_400_000;
    for (const ms of [Date.parse(parseTime('7d')), parseSince('7d')])
      assert.ok(ms >= earliestMs && ms <= Date.now() - 7 * 86_400_000);
    assert.throws(() => parseSince('2026'), /or an age such as 7d/);
  });
});
