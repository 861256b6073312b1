import { sumOf } from '../../domain/grouping.js';
import type { ChangeCounts, Outcome } from '../../domain/outcome.js';

/** The changes of the loads that finished in one slot of time. `lastMs` is when the last of them did. */
export type ChangeSlot = [lastMs: number, created: number, updated: number, deleted: number];

const DAY_MS = 86_400_000;
/** A day has 288 slots, however many versions it has. So a change may be counted for this much longer than a day. */
const SLOT_MS = 5 * 60_000;

const slotOf = (timeMs: number): number => Math.floor(timeMs / SLOT_MS);

/** Adds the outcomes, and drops the slots that are a day older than they are. */
export function withChanges(slots: ChangeSlot[], outcomes: Outcome[]): ChangeSlot[] {
  return outcomes.reduce((earlier, { finishedMs, created, updated, deleted }) => {
    if (created + updated + deleted === 0) return earlier;
    const same = earlier.find(([lastMs]) => slotOf(lastMs) === slotOf(finishedMs)) ?? [finishedMs, 0, 0, 0];
    return [
      ...earlier.filter((slot) => slot !== same && slot[0] > finishedMs - DAY_MS),
      [Math.max(same[0], finishedMs), same[1] + created, same[2] + updated, same[3] + deleted],
    ];
  }, slots);
}

export function changesOfLastDay(slots: ChangeSlot[], nowMs: number): ChangeCounts {
  const recent = slots.filter(([lastMs]) => lastMs > nowMs - DAY_MS);
  const total = (place: 1 | 2 | 3) => sumOf(recent, (slot) => slot[place]);
  return { created: total(1), updated: total(2), deleted: total(3) };
}
