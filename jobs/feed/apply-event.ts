import type { FailureType } from '../../domain/failures.js';
import type { Outcome } from '../../domain/outcome.js';
import type { Gap } from './gaps.js';
import { isHold } from './guards.js';
import { withChanges } from './recent-changes.js';
import {
  doubtsAbout,
  dueReload,
  KEPT_FINISHED,
  type FeedEvent,
  type FeedState,
  type Plan,
  type ReloadCause,
} from './state.js';
import { APPENDED } from './target.js';

/** After one of these, it is known that the target did not take the last request. */
const REFUSALS: FailureType[] = ['LoadRefused', 'AuthenticationFailed', 'CertificateNotTrusted', 'ProxyRefused'];

const MOST_OUTCOMES = 30;
/** Under `append`, `replay` loads each gap's file, so the limit is only for a feed that nobody looks after. */
const MOST_GAPS = { usually: 200, appended: 10_000 };
/** In order of priority: if two causes are pending, the later one in this list wins. */
const RELOAD_CAUSES: ReloadCause[] = ['columns', 'lost', 'drained', 'asked'];

/** Release 0.1.0 saved no `gaps`. It saved the held version, and its last outcome shows an unreadable one. */
type SavedState = Omit<FeedState, 'gaps' | 'recentChanges'> & Partial<FeedState> & { held?: Gap };

export function restoreState(saved: SavedState | undefined): FeedState {
  const { held, ...rest }: SavedState = saved ?? { turn: 0, isRetryWanted: false, finished: [], outcomes: [] };
  const state = { ...rest, recentChanges: rest.recentChanges ?? withChanges([], rest.outcomes) };
  if (state.gaps) return { ...state, gaps: state.gaps };
  const last = state.outcomes.findLast(({ kind, superseded }) => kind !== 'pull' && !superseded);
  return { ...state, gaps: [held, last?.at === held?.at ? undefined : gapIn(last)].filter((gap) => gap !== undefined) };
}

/** Release 0.1.0 recorded only the outcome, so the gap is derived from that. */
function gapIn(outcome: Outcome | undefined): Gap | undefined {
  const { at = '', failure, skipped } = outcome ?? {};
  return failure && !skipped && (failure.type === 'BadData' || isHold(failure)) ? { at, failure } : undefined;
}

export function applyEvent(state: FeedState, event: FeedEvent): void {
  const { followers = [] } = event.type === 'finished' ? event : {};
  if ('outcome' in event) state.outcomes = [...state.outcomes, event.outcome, ...followers].slice(-MOST_OUTCOMES);
  if (state.plan) applyToPlan(state.plan, event);
  switch (event.type) {
    case 'begun':
      state.begun = { at: event.at, settings: event.settings };
      break;
    case 'transformed':
      state.latest = event.at;
      break;
    case 'blocked':
      endTurn(state);
      state.block = { ...event.block };
      break;
    case 'decided':
      if (state.block && state.block.decision !== 'load') state.block.decision = event.decision;
      break;
    case 'dismissed':
      state.gaps = state.gaps.filter(({ at }) => !event.times.includes(at));
      if (event.refusedKey && state.loaded?.refused?.changesKey === event.refusedKey)
        state.loaded = { ...state.loaded, refused: undefined };
      if (state.block && event.times.includes(state.block.at)) state.block.decision = 'skip';
      break;
    case 'planned':
      state.plan = { unanswered: 0, ...structuredClone(event.plan) };
      state.setback = undefined;
      break;
    case 'sent':
      state.setback = undefined;
      break;
    case 'abandoned':
      endTurn(state);
      if (event.doubt) state.doubts = [...(state.doubts ?? []), event.doubt];
      break;
    case 'setback':
      state.setback = event.setback;
      break;
    case 'retryWanted':
      state.isRetryWanted ||= Boolean(event.mayBeBehind || state.loaded?.refused);
      state.setback = undefined;
      break;
    case 'reloadWanted':
      wantReload(state, event.cause);
      break;
    case 'inLine':
      [state.loaded, state.doubts] = [event.loaded ?? state.loaded, event.doubts ?? state.doubts];
      [state.isRetryWanted, state.setback] = [Boolean(event.loaded && dueReload(state)), undefined];
      break;
    case 'expired':
      state.finishedBefore = event.before;
      break;
    case 'finished':
      finish(state, event);
  }
}

function applyToPlan(plan: Plan, event: FeedEvent): void {
  if (event.type === 'claimed') {
    plan.unanswered = (plan.unanswered ?? (plan.sender ? 1 : 0)) + 1;
    plan.sender = event.sender;
  } else if (event.type === 'sent') {
    plan.sent = event.sent;
    plan.applied = [...(plan.applied ?? []), ...(event.applied ?? [])].filter((at) => at >= event.sent);
    if (event.refusalKey) plan.refusalKeys.push(event.refusalKey);
  } else if (event.type === 'restarted') {
    Object.assign(plan, { id: `${plan.id ?? plan.at}+`, sent: 0, applied: [], refusalKeys: [] });
  } else if (event.type === 'setback') {
    const isRefusal = REFUSALS.includes(event.setback.failure.type);
    plan.wasStopped ||= isRefusal;
    if (event.counts) plan.counts = event.counts;
    if (plan.unanswered && (isRefusal || event.sentNothing)) plan.unanswered--;
  }
}

/** If a version was begun and stays pending, it is read again later, with the settings that apply then. */
function endTurn(state: FeedState): void {
  state.turn++;
  state.rereadAt = state.begun?.at ?? state.rereadAt;
  state.begun = state.plan = state.setback = undefined;
}

function wantReload(state: FeedState, given: ReloadCause): void {
  const due = dueReload(state) ?? given;
  const cause = RELOAD_CAUSES.indexOf(due) > RELOAD_CAUSES.indexOf(given) ? due : given;
  const wasEmptied = given === 'lost' || given === 'drained' || (dueReload(state) && state.reload?.wasEmptied);
  state.reload = { number: (state.reload?.number ?? 0) + 1, cause, wasEmptied };
  state.isRetryWanted = Boolean(state.loaded);
}

function finish(state: FeedState, event: FeedEvent & { type: 'finished' }): void {
  const { outcome, followers = [], loaded, gap = gapIn(outcome), doubts = state.doubts } = event;
  endTurn(state);
  state.doubts = doubts;
  state.recentChanges = withChanges(state.recentChanges, [outcome, ...followers]);
  if (event.sentVersion) state.sent = [...new Set(state.sent).add(event.sentVersion)].sort().slice(-KEPT_FINISHED);
  if (loaded) {
    state.loaded = loaded;
    state.isRetryWanted = Boolean(dueReload(state)) || doubtsAbout(state, loaded.target).length > 0;
  }
  if (outcome.kind !== 'version') {
    if (event.gap) state.gaps = [...state.gaps, event.gap];
    return;
  }
  state.finished = [...state.finished, outcome.at, ...followers.map(({ at }) => at)].sort().slice(-KEPT_FINISHED);
  if (state.rereadAt === outcome.at) state.rereadAt = undefined;
  if (state.block?.at === outcome.at) state.block = undefined;
  const gaps = [...gapsLeftBy(event, gap, state.gaps), ...(gap ? [gap] : [])];
  // The oldest remaining gap then represents the dropped ones too, so a file with its name must not close it.
  if (gaps.length > (gap?.isAppended || loaded?.keyedBy === APPENDED ? MOST_GAPS.appended : MOST_GAPS.usually))
    gaps.splice(0, 2, { ...gaps[1]!, file: undefined, replayOf: '' });
  state.gaps = gaps;
}

/** The earlier gaps that stay open. `own` is the gap that the version itself leaves. */
function gapsLeftBy({ loaded, mends }: FeedEvent & { type: 'finished' }, own: Gap | undefined, gaps: Gap[]): Gap[] {
  const isUnreadable = (gap?: Gap) => gap?.failure.type === 'BadData';
  // A held version can still be loaded, so an unreadable file of its name does not take its place.
  const keepsHeld = isUnreadable(own) && !own?.isAppended && !own?.replayOf;
  if (mends) return gaps.filter(({ at, failure }) => !mends.includes(at) || (keepsHeld && isHold(failure)));
  if (!loaded) return gaps;
  // A held version that is loaded after all does not make up for the unreadable files that came later.
  const held = gaps.find(({ at, replayOf = at, failure }) => replayOf === loaded.replayOf && isHold(failure));
  return gaps.filter((gap) => gap.isLasting || (held && gap.at > held.at && isUnreadable(gap)));
}
