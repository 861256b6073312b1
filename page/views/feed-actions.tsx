import type { FeedReport } from '../../jobs/status/schema.js';
import { post } from '../api.js';
import { Action } from '../components/action.js';
import { amount } from '../format.js';

interface Props {
  feed: FeedReport;
}

async function replay(feed: string, options: object = {}): Promise<string> {
  await post('history/replay', { feed, ...options });
  return `${feed}: replay started`;
}

export const RetryLoad = ({ feed }: Props) => (
  <Action needs="operate" label="Retry" act={() => replay(feed.name).then(() => `${feed.name}: trying again`)} />
);

export const Reload = ({ feed: { name } }: Props) => (
  <Action
    needs="operate"
    label="Reload"
    confirm={`Send every record of ${name} to its target again?`}
    act={() => replay(name, { reload: true })}
  />
);

export function Dismiss({ feed: { name, waiting, gaps, loaded } }: Props) {
  const files = [...gaps, ...(waiting ? [waiting] : [])].map(({ at, file }) => file ?? at);
  if (loaded?.refused) files.push(amount(loaded.refused, 'refused record'));
  if (files.length === 0) return null;
  return (
    <Action
      needs="admin"
      label="Dismiss"
      confirm={`Continue without the unloaded data of ${files.join(', ')}?`}
      act={() => post('history/dismiss', { feed: name }).then(() => `${name}: dismissed`)}
    />
  );
}

/** It names the held version, so that consent given to that one is refused for a newer one. */
export const LoadAnyway = ({ feed: { name, held } }: Props) =>
  held?.failure.message.includes('--allow-deletions') ? (
    <Action
      needs="operate"
      label="Load anyway"
      title={`Load the version of ${held.at}`}
      confirm={`${held.failure.message}\n\nLoad this version?`}
      act={() => replay(name, { at: held.at, allow_deletions: true })}
    />
  ) : null;
