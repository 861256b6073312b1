import type { FeedReport } from '../../jobs/status/schema.js';
import { post } from '../api.js';
import { Action } from '../components/action.js';
import { amount, exactly, messageOf, withoutCommands } from '../format.js';

interface Props {
  feed: FeedReport;
}

async function replay(feed: string, options: object, done: string): Promise<string> {
  await post('history/replay', { feed, ...options }).catch((error: unknown) => {
    if (!messageOf(error).includes('--roll-back')) throw error;
    throw new Error('A newer file has come since, so this one was not loaded. Look at the newer one.');
  });
  return `${feed}: ${done}`;
}

/** Without a time, a replay takes the newest file, which need not be the one that has the gap. */
export function RetryLoad({ feed: { name, outcomes }, gapAt }: Props & { gapAt?: string }) {
  const isOlder = gapAt !== undefined && outcomes.some(({ kind, at }) => kind === 'version' && at > gapAt);
  return (
    <Action needs="operate" label="Retry" act={() => replay(name, isOlder ? { at: gapAt } : {}, 'trying again')} />
  );
}

export const Reload = ({ feed: { name } }: Props) => (
  <Action
    needs="operate"
    label="Reload"
    confirm={`Send every record of ${name} to its target again?`}
    act={() => replay(name, { reload: true }, 'the reload has started')}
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
export function LoadAnyway({ feed: { name, held, gaps, waiting } }: Props) {
  if (!held?.failure.message.includes('--allow-deletions')) return null;
  const { file = 'the version' } = [...gaps, waiting].find((one) => one?.at === held.at) ?? {};
  return (
    <Action
      needs="operate"
      label="Load anyway"
      confirm={`Load ${file} of ${exactly(held.at)} into ${name}?\n\n${withoutCommands(held.failure.message).replaceAll('`', '')}`}
      act={() => replay(name, { at: held.at, allow_deletions: true }, `loading ${file}`)}
    />
  );
}
