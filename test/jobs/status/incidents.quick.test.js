import assert from 'node:assert/strict';
import fc from 'fast-check';
import { slackMessage } from '#dist/jobs/status/alerts.js';
import { applyIncidentEntry, eventsOfObservation, noIncidents, observe } from '#dist/jobs/status/incidents.js';
import { findProblems, systemProblem } from '#dist/jobs/status/problems.js';
import { HOSTILE } from './helpers.js';

const minute = (count) => new Date(Date.UTC(2027, 0, 2, 6, count)).toISOString();
const failure = (type) => ({ type, message: 'Why.' });

/** Looks at each state in turn, a minute apart, and gives the notices with the minute of each. */
function noticesFor(steps) {
  const state = noIncidents();
  return steps.flatMap((step, count) => {
    const facts = { at: minute(count), sources: [], feeds: [], firehoses: [], ...step };
    const event = observe(state, {
      ...facts,
      problems: [...(step.problems ?? []), ...findProblems(facts, 2 * 60_000)],
    });
    if (!event) return [];
    const events = eventsOfObservation(event, state);
    applyIncidentEntry(state, event);
    return events.map(({ type, kind }) => `${count} ${type === 'problem.began' ? 'firing' : 'resolved'} ${kind}`);
  });
}

const run = (type) => ({ sources: [{ name: 's', last_run: { failure: type && failure(type) } }] });
const feed = (fields) => ({ feeds: [{ name: 'f', outcomes: [{ kind: 'version' }], gaps: [], ...fields }] });
const firehose = (state, oldest, more) => ({
  firehoses: [
    {
      id: 'h',
      path: 'h.csv',
      state,
      problem: state === 'ok' ? undefined : { failure: failure('NetworkError') },
      backlog: { files: 1, oldest },
      ...more,
    },
  ],
});

describe('incidents', () => {
  it('tells of a done-file once a run has missed it for 12 hours, and until a run succeeds without that', () => {
    const unmarked = { path: 'a.csv', marker: 'a.csv.done', since: minute(0) };
    const runAt = (count, more) => ({
      sources: [{ name: 's', unmarked, last_run: { started: minute(count), ...more } }],
    });
    assert.deepEqual(noticesFor([runAt(719), runAt(720), runAt(721, { failure: failure('Cancelled') }), run()]), [
      '1 firing done_file_missing',
      '3 resolved done_file_missing',
    ]);
  });

  it('gives one notice for each change between failing and working, and none for a cancelled run', () => {
    const types = fc.array(fc.constantFrom(undefined, 'Cancelled', 'RetriesExhausted', 'AuthenticationFailed'));
    const property = fc.property(types, (runs) => {
      let isFailing = false;
      const expected = runs.flatMap((type, count) => {
        if (type === 'Cancelled' || Boolean(type) === isFailing) return [];
        isFailing = !isFailing;
        return `${count} ${isFailing ? 'firing' : 'resolved'} run_failed`;
      });
      assert.deepEqual(noticesFor(runs.map(run)), expected);
    });
    fc.assert(property, { seed: 7 });
  });

  it('tells of a configuration that cannot be read, and of its return', () => {
    const unreadable = { problems: systemProblem('config_unreadable', 'Why.') };
    assert.deepEqual(noticesFor([unreadable, unreadable, {}]), [
      '0 firing config_unreadable',
      '2 resolved config_unreadable',
    ]);
  });

  it('does not take a load that is being tried again for a recovery', () => {
    const stopped = feed({ failing: { stopped: true, failure: failure('LoadRefused') }, oldest_pending: minute(0) });
    const steps = [
      feed({ failing: { stopped: false } }),
      stopped,
      feed({ oldest_pending: minute(0) }),
      stopped,
      feed({ oldest_pending: minute(4) }),
    ];
    assert.deepEqual(noticesFor(steps), ['1 firing load_failed', '4 resolved load_failed']);
  });

  it('tells of a target that has been away for a minute, however many attempts are left', () => {
    const away = feed({ failing: { stopped: false, since: minute(0), failure: failure('NetworkError') } });
    assert.deepEqual(noticesFor([away, away, feed({})]), ['1 firing load_failed', '2 resolved load_failed']);
  });

  it('tells a parked firehose once, however it lags and is retried, until its backlog is gone', () => {
    const parked = firehose('parked', minute(0));
    const steps = [parked, firehose('ok', minute(0)), parked, parked, parked, firehose('ok', minute(5))];
    assert.deepEqual(noticesFor(steps), ['0 firing firehose_parked', '5 resolved firehose_parked']);
  });

  it('lets a firehose or its input retry until the lag limit', () => {
    const input = (state, since, last_poll) => ({
      input: { state, last_poll, problem: since && { since, failure: failure('NetworkError') } },
    });
    const down = firehose('retrying', minute(0), input('retrying', minute(0)));
    assert.deepEqual(
      noticesFor([
        down,
        down,
        down,
        down,
        firehose('ok', undefined, input('ok')),
        firehose('ok', undefined, input('ok', undefined, minute(5))),
      ]),
      [
        '3 firing firehose_lagging',
        '3 firing input_failing',
        '4 resolved firehose_lagging',
        '5 resolved input_failing',
      ],
    );
  });

  it('makes events of the alerts that 0.1.0 had yet to send, and goes on with their numbers', () => {
    const state = noIncidents();
    const problems = ['a', 'b'].map((subject) => ({ kind: 'run_failed', about: 'source', subject, message: 'Why.' }));
    const opened = problems.map((problem) => ({ problem, since: minute(0) }));
    const entries = [
      { type: 'observed', opened, resolved: [] },
      { type: 'claimed', untilMs: 1 },
      { type: 'sent', through: 1 },
    ];
    for (const entry of entries) applyIncidentEntry(state, entry);
    const status = { at: minute(1), sources: [], problems: problems.slice(1) };
    const entry = observe(state, status);
    assert.deepEqual(
      eventsOfObservation(entry, state).map(({ number, type, subject }) => `${number} ${type} ${subject}`),
      ['2 problem.began b', '3 problem.ended a'],
    );
    applyIncidentEntry(state, entry);
    assert.equal(observe(state, status), undefined);
  });

  it('closes the incidents of what was removed', () => {
    assert.deepEqual(noticesFor([run('RetriesExhausted'), {}]), ['0 firing run_failed', '1 resolved run_failed']);
  });
});

describe('a Slack message', () => {
  const notice = (text, number = 1) => ({
    number,
    state: 'firing',
    problem: { title: 'Run failed', about: 'source', label: text, message: text },
  });

  it("keeps a partner's text inside its code spans, with no mention or link", () => {
    const piece = fc.constantFrom('<', '>', '&', '`', '@', '\n', 'channel', '*', HOSTILE);
    const property = fc.property(fc.string({ unit: piece, minLength: 1 }), (text) => {
      const message = slackMessage([notice(text)]).text;
      assert.match(message, /^🔴 Run failed: source `[^`<>\n]+`\n`[^`<>\n]+`$/u);
      assert.doesNotMatch(message, /@(?!\u200b)/);
    });
    fc.assert(property, { seed: 7 });
  });

  it('takes the first notices that fit', () => {
    const { text, alerts } = slackMessage(Array.from({ length: 200 }, (_, n) => notice('x'.repeat(300), n + 1)));
    assert.ok(text.length < 13_000 && alerts.length > 10);
    assert.equal(text.split('🔴').length - 1, alerts.at(-1).number);
  });
});
