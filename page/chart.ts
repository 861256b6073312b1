import type { OutcomeReport } from '../jobs/status/schema.js';
import { make } from './dom.js';
import { exactly, number } from './format.js';

const SIGNS = { created: '+', updated: '~', deleted: '−' };
const CHANGES = ['created', 'updated', 'deleted'] as const;

const totalOf = ({ created, updated, deleted }: OutcomeReport): number => created + updated + deleted;

/** A stacked bar for each version. Heights go by the square root, or a first load would flatten all the others. */
export function chart(
  outcomes: OutcomeReport[],
  barFor: (outcome: OutcomeReport) => HTMLElement = () => make('span'),
): HTMLElement {
  const most = Math.max(1, ...outcomes.map(totalOf));
  const bars = outcomes.map((outcome) => {
    const [bar, total] = [barFor(outcome), totalOf(outcome)];
    const counts = CHANGES.map((change) => `${number(outcome[change])} ${change}`).join(', ');
    bar.title = `${exactly(outcome.at)}: ${outcome.failure?.type ?? counts}`;
    if (outcome.failure) bar.className = 'error';
    else if (total === 0) bar.append(make('i'));
    for (const change of CHANGES.filter((one) => outcome[one] > 0)) {
      const part = bar.appendChild(make('i', change));
      part.style.height = `${((100 * Math.sqrt(total / most) * outcome[change]) / total).toFixed(1)}%`;
    }
    return bar;
  });
  return make('div', 'chart', ...bars);
}

export const legend = (): HTMLElement =>
  make(
    'span',
    'counts quiet',
    ...CHANGES.map((change) => make('span', `toned ${change}`, `${SIGNS[change]} ${change}`)),
  );

export function changeCounts(outcome: OutcomeReport): HTMLElement {
  const counts = CHANGES.filter((change) => outcome[change] > 0).map((change) =>
    make('span', `toned ${change}`, SIGNS[change] + number(outcome[change])),
  );
  return counts.length > 0
    ? make('span', 'counts', ...counts)
    : make('span', '', outcome.failure && outcome.failure.type !== 'PartlyLoaded' ? 'not loaded' : 'no change');
}
