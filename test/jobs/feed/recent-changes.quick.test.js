import assert from 'node:assert/strict';
import fc from 'fast-check';
import { NO_COUNTS } from '#dist/domain/outcome.js';
import { applyEvent, restoreState } from '#dist/jobs/feed/apply-event.js';
import { changesOfLastDay } from '#dist/jobs/feed/recent-changes.js';

const [MINUTE_MS, DAY_MS] = [60_000, 86_400_000];
const outcomeAt = (finishedMs, updated) => {
  return { at: new Date(finishedMs).toISOString(), kind: 'version', ...NO_COUNTS, updated, finishedMs };
};

describe("a feed's changes of the last day", () => {
  it('are all counted, in a state that does not grow', () => {
    const steps = fc.array(fc.tuple(fc.nat(12 * MINUTE_MS), fc.nat(9)), { minLength: 500, maxLength: 700 });
    const property = fc.property(steps, fc.nat(DAY_MS), (pauses, idleMs) => {
      let timeMs = Date.UTC(2027, 0, 1);
      const outcomes = pauses.map(([pauseMs, updated]) => outcomeAt((timeMs += pauseMs), updated));
      const state = restoreState(undefined);
      for (const outcome of outcomes) applyEvent(state, { type: 'finished', outcome });
      const nowMs = timeMs + idleMs;
      const within = (spanMs) =>
        outcomes.reduce((sum, { finishedMs, updated }) => sum + (finishedMs > nowMs - spanMs ? updated : 0), 0);
      const { updated } = changesOfLastDay(state.recentChanges, nowMs);
      assert.ok(within(DAY_MS) <= updated && updated <= within(DAY_MS + 5 * MINUTE_MS));
      assert.ok(state.recentChanges.length <= 289);
    });
    fc.assert(property, { seed: 24, numRuns: 5 });
  });

  it('begin with the outcomes that an earlier release kept', () => {
    const { recentChanges } = restoreState({
      turn: 2,
      finished: [],
      outcomes: [outcomeAt(0, 5), outcomeAt(DAY_MS, 7)],
    });
    assert.deepEqual(changesOfLastDay(recentChanges, DAY_MS + 1), { created: 0, updated: 7, deleted: 0 });
  });
});
