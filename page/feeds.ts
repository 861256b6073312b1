import { lastLoadOf } from '../domain/outcome.js';
import type { FeedReport, Problem } from '../jobs/status/schema.js';
import { may, post } from './api.js';
import { changeCounts, chart } from './chart.js';
import { askingButton, button } from './controls.js';
import { actions, pill, row, small, temporalLink, type Child } from './dom.js';
import { showFeed } from './feed-panel.js';
import { amount, when } from './format.js';

export const FEED_COLUMNS = ['Feed', 'State', 'Last version', 'What changed', 'Last 30 versions', ''];

export function feedRow(feed: FeedReport, problems: Problem[]): HTMLElement {
  const { name, loaded, outcomes, url } = feed;
  const last = lastLoadOf(feed);
  return row(
    [button(name, () => showFeed(name), 'link'), small(loaded && amount(loaded.records, 'record'))],
    stateOf(feed, problems),
    when(last?.at),
    [last ? changeCounts(last) : '–', Boolean(last?.errors) && small(amount(last!.errors, 'error'))],
    chart(outcomes),
    actions(last && temporalLink(url), last && button('Changes', () => showFeed(name))),
  );
}

function stateOf({ pending, failing, loaded }: FeedReport, [problem]: Problem[]): Child {
  if (problem) return pill('bad', problem.title);
  if (failing) return pill('warn', 'Retrying');
  if (pending > 0) return pill('busy', `${pending} pending`);
  return loaded ? pill('good', 'OK') : pill('idle', 'Nothing yet');
}

async function replay(feed: string, options: object = {}): Promise<string> {
  await post('history/replay', { feed, ...options });
  return `${feed}: replay started`;
}

export const retryLoadButton = (feed: string) => may('operate') && button('Retry', () => replay(feed));

export const reloadButton = (feed: string) =>
  may('operate') &&
  askingButton('Reload', `Send every record of ${feed} to its target again?`, () => replay(feed, { reload: true }));

export function dismissButton({ name, waiting, gaps, loaded }: FeedReport): Child {
  const files = [...gaps, ...(waiting ? [waiting] : [])].map(({ at, file }) => file ?? at);
  if (loaded?.refused) files.push(amount(loaded.refused, 'refused record'));
  return (
    may('admin') &&
    files.length > 0 &&
    askingButton('Dismiss', `Continue without the unloaded data of ${files.join(', ')}?`, async () => {
      await post('history/dismiss', { feed: name });
      return `${name}: dismissed`;
    })
  );
}

/** It names the held version, so that consent given to that one is refused for a newer one. */
export const allowDeletionsButton = ({ name, held }: FeedReport): Child =>
  may('operate') &&
  held?.failure.message.includes('--allow-deletions') &&
  Object.assign(
    askingButton('Load anyway', `${held.failure.message}\n\nLoad this version?`, () =>
      replay(name, { at: held.at, allow_deletions: true }),
    ),
    { title: `Load the version of ${held.at}` },
  );
