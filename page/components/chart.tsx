import type { FeedReport } from '../../jobs/status/schema.js';
import { href } from '../address.js';
import { exactly, number } from '../format.js';
import './chart.css';

const SIGNS = { created: '+', updated: '~', deleted: '−' };
const CHANGES = ['created', 'updated', 'deleted'] as const;

type Counts = Record<(typeof CHANGES)[number], number>;

const totalOf = ({ created, updated, deleted }: Counts): number => created + updated + deleted;

interface ChartProps {
  feed: FeedReport;
  /** Each bar then leads to its version. */
  isLarge?: boolean;
  current?: string;
}

/** A stacked bar for each version. Heights go by the square root, or a first load would flatten all the others. */
export function Chart({ feed, isLarge, current }: ChartProps) {
  const stuck = feed.failing ?? feed.waiting;
  const outcomes: (Counts & { at: string; failure?: { type: string } })[] = [...feed.outcomes];
  if (stuck && !outcomes.some(({ at }) => at === stuck.at))
    outcomes.push({ ...stuck, created: 0, updated: 0, deleted: 0 });
  const most = Math.max(1, ...outcomes.map(totalOf));
  const bars = outcomes.map((outcome) => {
    const { at, failure } = outcome;
    const total = totalOf(outcome);
    const counts = CHANGES.map((change) => `${number(outcome[change])} ${change}`).join(', ');
    const look = { title: `${exactly(at)}: ${failure?.type ?? counts}`, class: failure && 'error' };
    const parts = CHANGES.filter((change) => outcome[change] > 0).map((change) => (
      <i class={change} style={{ height: `${(100 * Math.sqrt(total / most) * outcome[change]) / total}%` }} />
    ));
    if (total === 0 && !failure) parts.push(<i />);
    return isLarge ? (
      <a key={at} {...look} href={href('version', { feed: feed.name, at })} aria-current={at === current || undefined}>
        {parts}
      </a>
    ) : (
      <span key={at} {...look}>
        {parts}
      </span>
    );
  });
  return <div class={isLarge ? 'chart large' : 'chart'}>{bars}</div>;
}

export const Legend = () => (
  <span class="counts quiet">
    {CHANGES.map((change) => (
      <span class={`toned ${change}`}>{`${SIGNS[change]} ${change}`}</span>
    ))}
  </span>
);

/** `+3 ~12 −1`, or why there are none. */
export function ChangeCounts({ counts }: { counts: Counts & { failure?: { type: string } } }) {
  if (totalOf(counts) === 0)
    return <>{counts.failure && counts.failure.type !== 'PartlyLoaded' ? 'not loaded' : 'no change'}</>;
  return (
    <span class="counts">
      {CHANGES.filter((change) => counts[change] > 0).map((change) => (
        <span class={`toned ${change}`} title={`${number(counts[change])} ${change}`}>
          {SIGNS[change] + number(counts[change])}
        </span>
      ))}
    </span>
  );
}
