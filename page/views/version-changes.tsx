import { href } from '../address.js';
import { DownloadStage } from '../components/action.js';
import { Card, Loaded } from '../components/layout.js';
import { useFeed } from '../status.js';
import { ChangeBrowser, useSummary } from './change-browser.js';
import { HeldPreview } from './held-preview.js';

/** A version that blocks its feed, or whose load is failing, has no result files yet. */
export function VersionChanges({ feed, at }: { feed: string; at: string }) {
  const report = useFeed(feed);
  const isUnfinished = report?.failing?.at === at || report?.waiting?.at === at;
  return isUnfinished ? <HeldPreview feed={feed} at={at} /> : <Results feed={feed} at={at} />;
}

function Results({ feed, at }: { feed: string; at: string }) {
  const source = { route: 'history/changes', query: { feed, at } } as const;
  const isBusy = Boolean(useFeed(feed)?.pending);
  return (
    <Card title="Changes" tools={<a href={href('diff', { feed, to: at })}>Compare with what is loaded</a>}>
      <Loaded
        reading={useSummary(source)}
        notFound={`This version has no results.${isBusy ? ' It may still wait for its turn.' : ''}`}
      >
        {(summary) => (
          <ChangeBrowser
            {...source}
            summary={summary}
            download={(kind) => (
              <DownloadStage
                label={kind === 'error' ? 'Download errors' : `Download ${kind}`}
                feed={feed}
                at={at}
                stage={kind}
              />
            )}
          />
        )}
      </Loaded>
    </Card>
  );
}
