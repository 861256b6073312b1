import type { Problem } from '../../jobs/status/schema.js';
import type { Tone } from '../components/labels.js';
import { amount, number } from '../format.js';
import { useStatus } from '../status.js';
import { stopsAll } from './problems.js';

const DAY_MS = 86_400_000;

/** The three summary tiles at the top of the overview. */
export function Glance() {
  const { at, sources, feeds, firehoses } = useStatus();
  const fresh = sources.filter(({ last_version: last }) => last && Date.parse(at) - Date.parse(last) < DAY_MS).length;
  const changes = feeds.reduce((sum, { last_24h: day }) => sum + day.created + day.updated + day.deleted, 0);
  const backlog = firehoses.reduce((sum, firehose) => sum + firehose.backlog.files, 0);
  const setAside = firehoses.reduce((sum, firehose) => sum + firehose.set_aside_count, 0);
  return (
    <div id="glance">
      <Tile
        question="Did every file arrive?"
        about="source"
        total={sources.length}
        detail={`${number(fresh)} brought new files in the last 24 h`}
      />
      <Tile
        question="What changed?"
        about="feed"
        total={feeds.length}
        detail={`${amount(changes, 'record')} changed in the last 24 h`}
      />
      <Tile
        question="Is anything stuck on the way out?"
        about="firehose"
        total={firehoses.length}
        detail={`${amount(backlog, 'file')} waiting${setAside > 0 ? `, ${number(setAside)} set aside` : ''}`}
      />
    </div>
  );
}

interface TileProps {
  question: string;
  about: Problem['about'];
  total: number;
  detail: string;
}

function Tile({ question, about, total, detail }: TileProps) {
  const { problems, retrying } = useStatus();
  const countIn = (list: Pick<Problem, 'about' | 'subject'>[]) =>
    new Set(list.filter((one) => one.about === about).map(({ subject }) => subject)).size;
  const [failed, retried, all] = [countIn(problems), countIn(retrying), amount(total, about)];
  function answer(): [Tone, string] {
    if (failed > 0) return ['bad', `${failed} of ${all} ${failed === 1 ? 'needs' : 'need'} attention`];
    if (total === 0) return ['idle', `No ${about}s`];
    if (problems.some(stopsAll)) return ['warn', `${all} at a standstill`];
    if (retried > 0) return ['warn', `${retried} of ${all} ${retried === 1 ? 'is' : 'are'} retrying`];
    return ['good', `${all}, no problems`];
  }
  const [tone, text] = answer();
  return (
    <div class={`tile ${tone}`}>
      <small>{question}</small>
      <strong>{text}</strong>
      <small>{detail}</small>
    </div>
  );
}
