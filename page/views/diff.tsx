import type { ResultKind } from '../../domain/layout.js';
import type { Diff as Reply } from '../../jobs/past/change-reports.js';
import type { Version } from '../../jobs/past/version-reports.js';
import { href, useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { Download } from '../components/action.js';
import { Card, Loaded } from '../components/layout.js';
import { Choice, DayBox } from '../components/navigation.js';
import { exactly } from '../format.js';
import { useFeed } from '../status.js';
import { useRead } from '../use-read.js';
import { ChangeBrowser, useSummary } from './change-browser.js';

const LISTED_VERSIONS = 100;
/** The API keeps a diff that it has found, but tries one that has failed anew. */
const REFRESH_MS = 30_000;

export function Diff({ feed }: { feed: string }) {
  const { from, to } = useAddress().params;
  const reading = useRead<Version[]>(withQuery('history', { feed, limit: LISTED_VERSIONS }), { everyMs: REFRESH_MS });
  const versions = reading.data?.toReversed() ?? [];
  // What is loaded, held or newest changes with each outcome, and the comparison is then made anew.
  const { outcomes, pending } = useFeed(feed) ?? {};
  const basis = from && to ? '' : `${outcomes?.at(-1)?.at} ${pending}`;
  return (
    <Card title="Compare two versions">
      <VersionChoice label="From" name="from" usual="What is loaded now" versions={versions} />
      <VersionChoice label="To" name="to" usual="The held version, or else the newest" versions={versions} />
      <Comparison key={basis} feed={feed} from={from} to={to} />
    </Card>
  );
}

interface ChoiceProps {
  label: string;
  name: string;
  usual: string;
  versions: Version[];
}

function VersionChoice({ label, name, usual, versions }: ChoiceProps) {
  const chosen = useAddress().params[name];
  const options = versions.map(({ at, name: file }): [string, string] => [at, `${exactly(at)} · ${file}`]);
  if (chosen && !versions.some(({ at }) => at === chosen))
    options.push([chosen, `The version at ${chosen.includes('T') ? exactly(chosen) : `the end of ${chosen}`}`]);
  return (
    <div class="version-choice">
      <b>{label}</b>
      <Choice label={label} name={name} options={[['', usual], ...options]} />
      <DayBox label="or at the end of" name={name} />
    </div>
  );
}

interface ComparisonProps {
  feed: string;
  /** By default, what is loaded. */
  from?: string;
  to?: string;
  prefers?: ResultKind;
}

export function Comparison({ feed, from, to, prefers }: ComparisonProps) {
  const reading = useSummary<Reply>({ route: 'history/diff', query: { feed, from, to } }, REFRESH_MS);
  const linkTo = (at: string) => <a href={href('version', { feed, at })}>{exactly(at)}</a>;
  return (
    <Loaded reading={reading} waiting="Comparing…">
      {(diff) => {
        // Every page must be of the same two versions, even if another arrives.
        const query = { feed, from: from && diff.from!, to: diff.to };
        const name = `${feed}_${diff.from ?? 'nothing'}_to_${diff.to}.json`.replace(/[/:]/g, '-');
        return (
          <>
            <p class="quiet">
              From {diff.from ? linkTo(diff.from) : 'nothing'}
              {diff.from && !from && ', which is loaded,'} to {linkTo(diff.to)}.
            </p>
            {diff.notes.map((note) => (
              <p class="toned warn">{note}</p>
            ))}
            <ChangeBrowser
              key={name}
              route="history/diff"
              query={query}
              summary={diff}
              prefers={prefers}
              download={() => (
                <Download label="Download all" path={withQuery('history/diff/content', query)} name={name} />
              )}
            />
          </>
        );
      }}
    </Loaded>
  );
}
