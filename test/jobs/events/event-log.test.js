import assert from 'node:assert/strict';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { eventsFrom } from '#dist/client/library/events.js';
import { matchesPattern } from '#dist/domain/events.js';
import { eventLogOf, PAGES } from '#dist/jobs/events/event-log.js';
import { eventQuerySchema, findEvents } from '#dist/jobs/events/read-events.js';
import { publishEvents } from '#dist/jobs/events/record-events.js';
import { Journal } from '#dist/platform/store/journal.js';
import { seededRandom } from '#dist/test/support/chaos.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';
import { openStoreServices } from '#dist/worker/open-services.js';

const DAY_MS = 86_400_000;
const COUNTER = {
  restore: (saved) => saved ?? { count: 0 },
  save: (state) => state,
  apply: (state, n) => (state.count += n),
};

describe('the event log in the bucket', () => {
  let stack, proxy;
  const forwardAll = (_request, _reply, forward) => forward();
  /** As a process that has just started. */
  const open = (bucket, endpoint = stack.env.MINIO_ENDPOINT) => {
    const { settings, log } = stack.services;
    return openStoreServices({ ...settings, store: { ...settings.store, bucket, endpoint } }, log);
  };
  async function read({ store }, choice) {
    const events = [];
    for await (const event of eventsFrom((query) => findEvents(store, eventQuerySchema.parse(query)), choice))
      events.push(event);
    return events;
  }

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    proxy = await startStoreProxy(stack.env.MINIO_ENDPOINT);
  });
  afterEach(() => (proxy.handle = forwardAll));
  after(() => Promise.all([proxy.stop(), stack.stop()]));

  it('takes each event once and in order, at whichever write its processes die', async () => {
    const random = seededRandom(7);
    const [struck, writes, direct] = [new Set(), {}, await open('crashes')];
    // A refusal is not retried, so the process gets no further, whether or not its write arrived.
    proxy.handle = async (request, reply, forward) => {
      const key = decodeURIComponent(request.url).replace('/crashes/', '');
      const kind = key.replace(/[\d-]+(\.json)?/g, '');
      if (request.method !== 'PUT' || (writes[kind] = (writes[kind] ?? 0) + 1) % 3 > 0) return forward();
      const hasArrived = writes[kind] % 2 === 0;
      const [body, { store }] = [await buffer(request), direct];
      if (hasArrived) await (request.headers['if-none-match'] ? store.create(key, body) : store.put(key, body));
      struck.add(`${kind} ${hasArrived}`);
      refuse(reply, 403, 'AccessDenied', 'The process died.');
    };
    async function work(origin) {
      for (let life = 0; life < 6; life++) {
        const services = await open('crashes', proxy.endpoint);
        const journal = new Journal(services.store, `${origin}/`, COUNTER);
        const eventsOf = (n, { count }) =>
          Array.from({ length: n }, (_, index) => ({
            type: 'run',
            subject: origin,
            by: 'admin',
            number: count + index,
          }));
        for (let step = 0; step < 3; step++) {
          const size = Math.ceil(random() * 60);
          if (!(await journal.append(() => size, eventsOf).catch(() => false))) break;
          if (random() < 0.7) await publishEvents(services, journal);
        }
      }
    }
    await Promise.all(['origin1', 'origin1', 'origin2'].map(work));

    for (const origin of ['origin1', 'origin2']) {
      const journal = new Journal(direct.store, `${origin}/`, COUNTER);
      const { count } = await journal.refresh();
      await publishEvents(direct, journal);
      const numbers = (await read(direct, { since: '1h', subject: origin })).map(({ number }) => number);
      assert.deepEqual(numbers, [...Array(count).keys()]);
      const anew = new Journal(direct.store, `${origin}/`, COUNTER);
      await anew.refresh();
      assert.ok(anew.outbox().events.length < 64, 'a journal does not keep what the log has');
    }
    const ids = (await read(direct, { since: '1h' })).map(({ id }) => id);
    assert.deepEqual(ids, [...new Set(ids)].sort());
    for (const write of ['_quayside/events/log/entries/', 'origin/entries/'])
      for (const hasArrived of [true, false]) assert.ok(struck.has(`${write} ${hasArrived}`), `${write} ${hasArrived}`);
  });

  describe('over more than a year', () => {
    const nowMs = Date.now();
    const timeOf = (number) => nowMs - Math.floor((12_000 - number) / 30) * DAY_MS - DAY_MS / 2;
    const all = Array.from({ length: 12_000 }, (_, number) => ({
      type: 'run',
      subject: number === 1_200 ? 'rare' : `feed${number % 3}`,
      by: number % 5 === 0 ? `token:${number % 2}` : 'admin',
      number,
      atMs: timeOf(number),
    }));
    const kept = all.filter(({ atMs }) => atMs > nowMs - 366 * DAY_MS);
    const numbersOf = (events) => events.map(({ number }) => number);
    let services;

    before(async () => {
      services = await open('year');
      await eventLogOf(services.store).add([{ events: all.slice(0, -40) }]);
      await eventLogOf(services.store).add([{ events: all.slice(-40) }]);
    });

    it('finds the events of any subject, time and number', async () => {
      const choices = fc.record({
        subject: fc.constantFrom(undefined, 'feed1', 'rare', 'f*2', 'none'),
        from: fc.option(fc.nat(11_999), { nil: undefined }),
        limit: fc.constantFrom(1, 40, 290, 1_500),
      });
      const property = fc.asyncProperty(choices, async ({ subject, from, limit }) => {
        const matching = kept.filter((event) => matchesPattern(subject ?? '*', event.subject));
        const expected =
          from === undefined ? matching.slice(-limit) : matching.filter(({ atMs }) => atMs >= timeOf(from));
        const since = from === undefined ? undefined : new Date(timeOf(from));
        assert.deepEqual(numbersOf(await read(services, { subject, since, limit })), numbersOf(expected));
      });
      await fc.assert(property, { seed: 7, numRuns: 6, examples: [[{ subject: 'rare', limit: 1 }]] });
      const until = new Date(timeOf(6_000)).toISOString();
      const { events } = await findEvents(services.store, { until, limit: 2 });
      assert.deepEqual(numbersOf(events), [5_999, 6_000]);
      const narrowed = await findEvents(services.store, { subject: ['feed1', 'feed2'], by: 'token:*', limit: 3 });
      assert.deepEqual(numbersOf(narrowed.events), [11_980, 11_990, 11_995]);
    });

    it('reads the newest events, and those of the last days, without the rest', async () => {
      let pages = 0;
      proxy.handle = (request, _reply, forward) => ((pages += Number(request.url.includes(PAGES))), forward());
      assert.equal((await read(await open('year', proxy.endpoint), { limit: 100 })).length, 100);
      assert.equal((await read(await open('year', proxy.endpoint), { since: '10d' })).length, 299);
      assert.equal(pages, 3);
    });

    it('removes only what has expired, and does not pass over a page that is missing', async () => {
      const { store } = services;
      assert.equal(await eventLogOf(store).expire(), 3);
      assert.deepEqual(numbersOf(await read(services, { since: '2y' })), numbersOf(kept));
      await store.remove([(await store.listAll(PAGES)).at(-3).key]);
      for (const choice of [{ since: '2y' }, { limit: 1_000 }])
        await assert.rejects(read(services, choice), /does not find .*events\/pages/);
    });
  });
});
