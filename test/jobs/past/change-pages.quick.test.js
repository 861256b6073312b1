import assert from 'node:assert/strict';
import fc from 'fast-check';
import { LineIndex } from '#dist/formats/diff/line-index.js';
import { entriesOf } from '#dist/jobs/past/change-pages.js';

/** A result file in memory, whose index has been through the metadata. It counts the bytes that are read. */
async function fileOf(entries, chunkBytes = 50_000) {
  const bytes = Buffer.from(entries.length === 0 ? '[]\n' : `[\n${entries.join(',\n')}\n]\n`);
  const file = {
    bytesRead: 0,
    async *read(start, end) {
      for (let at = start; at < end; at += chunkBytes) {
        const chunk = bytes.subarray(at, Math.min(end, at + chunkBytes));
        file.bytesRead += chunk.length;
        yield chunk;
      }
    },
  };
  file.lines = LineIndex.parse(bytes.length, String(await LineIndex.of(bytes.length, file.read(0, bytes.length))));
  return Object.assign(file, { bytesRead: 0 });
}

async function allPages(file, kind, choice) {
  const all = [];
  for (let more = true; more;) {
    const page = await entriesOf(file, kind, { ...choice, offset: all.length });
    assert.ok(page.entries.length > 0 || all.length === 0, 'a page that was promised is empty');
    all.push(...page.entries);
    ({ more } = page);
  }
  return all;
}

describe('the pages of a result file', () => {
  it('equal the file when they are put together, however large an entry is', async () => {
    // With 65,515 characters, the first entry's line ends at the edge of a block.
    const size = fc.oneof(fc.nat(20), fc.nat(30_000), fc.integer({ min: 65_510, max: 65_525 }), fc.constant(600_000));
    const chunkBytes = fc.integer({ min: 5_000, max: 100_000 });
    const property = fc.asyncProperty(fc.array(size), fc.nat(6), chunkBytes, async (sizes, extra, chunk) => {
      const entries = sizes.map((length, n) => JSON.stringify({ n, text: `é${'x'.repeat(length)}` }));
      const file = await fileOf(entries, chunk);
      assert.equal(file.lines.entries, entries.length);
      assert.deepEqual(await allPages(file, 'created', { limit: 1 + extra }), entries);
    });
    await fc.assert(property, { seed: 4, numRuns: 40 });
  });

  it('each read a small part of the file, with an index that fits the metadata', async () => {
    const entries = Array.from({ length: 200_000 }, (_, n) => `{"n":${n},"text":"${'x'.repeat(90)}"}`);
    const file = await fileOf(entries);
    assert.ok(String(file.lines).length < 1_800);
    for (const offset of [0, 99_999, 199_990, 200_000]) {
      file.bytesRead = 0;
      assert.deepEqual(await entriesOf(file, 'created', { offset }), {
        entries: entries.slice(offset, offset + 50),
        more: offset < 199_950,
      });
      assert.ok(file.bytesRead < file.lines.size / 100, `${file.bytesRead} bytes for the page at ${offset}`);
    }
  });

  it('hold, in a search, exactly the entries with the text in a value', async () => {
    const letter = fc.constantFrom(...'aAnéÉ"\\\n:,{[.*1'.split(''), '😀');
    const text = (minLength, maxLength) => fc.string({ unit: letter, minLength, maxLength });
    const value = fc.oneof(text(0, 5), fc.nat(120), fc.array(text(0, 2), { maxLength: 2 }));
    const record = fc.dictionary(text(1, 3), value, { maxKeys: 3 });
    const update = fc.record({ before: record, after: record, changed: fc.array(text(1, 3), { maxLength: 2 }) });
    const valuesIn = (each) => (typeof each === 'object' ? Object.values(each).flatMap(valuesIn) : [String(each)]);
    const property = fc.asyncProperty(fc.array(update), text(1, 2), fc.boolean(), async (all, search, isUpdates) => {
      const seen = ({ before, after }) => (isUpdates ? [before, after] : after);
      const written = (each) => JSON.stringify(isUpdates ? each : each.after);
      const matches = (each) => valuesIn(seen(each)).some((one) => one.toLowerCase().includes(search.toLowerCase()));
      assert.deepEqual(
        await allPages(await fileOf(all.map(written)), isUpdates ? 'updated' : 'created', { search, limit: 2 }),
        all.filter(matches).map(written),
      );
    });
    await fc.assert(property, { seed: 4, numRuns: 1_000 });
  });

  it('stop a search that is aborted', async () => {
    const file = await fileOf(Array.from({ length: 50_000 }, (_, n) => `{"n":${n},"text":"nothing"}`));
    const searching = entriesOf(file, 'created', { search: 'absent', signal: AbortSignal.abort() });
    await assert.rejects(searching, { name: 'AbortError' });
    assert.ok(file.bytesRead < file.lines.size / 2);
  });
});
