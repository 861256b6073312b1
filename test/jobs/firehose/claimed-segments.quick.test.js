import assert from 'node:assert/strict';
import fc from 'fast-check';
import { batchOf, streamOf } from '#dist/jobs/firehose/keys.js';
import { applyEntry, KEEP_MARKS_MS } from '#dist/jobs/firehose/ledger.js';
import { isClaimed } from '#dist/jobs/firehose/pending.js';

const MINUTE_MS = 60_000;

const steps = fc.array(
  fc.oneof(
    fc.record({ write: fc.nat(2), periodMs: fc.constantFrom(MINUTE_MS, 1_440 * MINUTE_MS) }),
    fc.record({
      restart: fc.nat(2),
      times: fc.constantFrom(1, 60),
      skewMs: fc.integer({ min: -15, max: 15 }).map((n) => n * MINUTE_MS),
    }),
    fc.record({ passMs: fc.constantFrom(1_000, 30 * MINUTE_MS, 180 * MINUTE_MS, 3_000 * MINUTE_MS) }),
    fc.record({ claim: fc.nat() }),
  ),
  { minLength: 30, maxLength: 120 },
);

describe("a firehose's ledger", () => {
  it('tells every segment that was ever claimed from every one that waits, in bounded space', () => {
    const reached = { writers: 0, floor: 0 };
    const check = (script) => {
      const ledger = { lanes: { messages: { version: 0, marks: {} } }, runs: [] };
      let [nowMs, started, waiting] = [Date.UTC(2027, 0), 0, []];
      const claimed = [];
      const start = (skewMs = 0) => ({ writer: `w${started++}`, sequence: 0, skewMs });
      const nodes = [start(), start(), start()];
      function write(node, periodMs) {
        const acceptedMs = nowMs + node.skewMs;
        const endMs = acceptedMs - (acceptedMs % periodMs) + periodMs;
        waiting.push({ writer: node.writer, sequence: ++node.sequence, acceptedMs, endMs, revision: `r${periodMs}` });
      }
      function claim(batch) {
        const taken = waiting.filter((segment) => batchOf(segment) === batch);
        waiting = waiting.filter((segment) => !taken.includes(segment));
        claimed.push(...taken);
        const markOf = ({ sequence, endMs }) => ({ sequence, keepUntilMs: Math.max(nowMs, endMs) + KEEP_MARKS_MS });
        const marks = Object.fromEntries(taken.map((segment) => [streamOf(segment), markOf(segment)]));
        const claimedBeforeMs = Math.min(nowMs - KEEP_MARKS_MS, ...waiting.map(({ acceptedMs }) => acceptedMs));
        const nothing = { newRuns: [], usedRuns: [], files: [] };
        applyEntry(ledger, { type: 'claim', lane: 'messages', atMs: nowMs, marks, claimedBeforeMs, ...nothing });
      }
      for (const step of script) {
        if ('write' in step) write(nodes[step.write], step.periodMs);
        for (let n = 0; n < (step.times ?? 0); n++) write((nodes[step.restart] = start(step.skewMs)), MINUTE_MS);
        nowMs += step.passMs ?? 0;
        const batches = [...new Set(waiting.map(batchOf))];
        if ('claim' in step) for (const batch of batches.slice(step.claim % 3)) claim(batch);
        const lane = ledger.lanes.messages;
        assert.deepEqual(
          {
            lost: waiting.filter((one) => isClaimed(lane, one)),
            twice: claimed.filter((one) => !isClaimed(lane, one)),
          },
          { lost: [], twice: [] },
        );
        reached.writers = Math.max(reached.writers, Object.keys(lane.retired?.writers ?? {}).length);
        if (lane.retired?.beforeMs > 0) reached.floor++;
      }
    };
    fc.assert(fc.property(steps, check), { seed: 1, numRuns: 60 });
    assert.deepEqual([reached.writers, reached.floor > 0], [100, true]);
  });

  it('lets no file that was set aside overwrite a later one of its name', () => {
    const fileOf = (base, number) => [
      number,
      { number, name: { base, tag: '', extension: '.csv' }, manner: { overwrite: true }, content: { size: 1 } },
    ];
    const outbox = new Map([fileOf('STOCK', 1), fileOf('OTHER', 2), fileOf('STOCK', 3)]);
    const ledger = { outbox, held: new Map(), recent: [], names: new Map(), totals: {} };
    const outcomes = ['set_aside', 'set_aside', 'delivered'].map((fate, place) => ({ number: place + 1, fate }));
    applyEntry(ledger, { type: 'settle', atMs: 0, outcomes });
    const overwrites = [...ledger.held.values()].map(({ name, manner }) => [name.base, manner.overwrite]);
    assert.deepEqual(Object.fromEntries(overwrites), { STOCK: false, OTHER: true });
  });
});
