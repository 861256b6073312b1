import type { ComponentChildren } from 'preact';
import { SCHEDULE, type QuaysideEvent } from '../../domain/events.js';
import { formatBytes } from '../../domain/text.js';
import { TITLES } from '../../jobs/status/problems.js';
import { href } from '../address.js';
import type { Tone } from '../components/labels.js';
import { amount, exactly, number, whoIs } from '../format.js';
import { labelOf, useFeed, useFirehose } from '../status.js';
import { hrefOf } from './problems.js';

const TONES: Partial<Record<QuaysideEvent['type'], Tone>> = {
  'file.received': 'busy',
  'file.delivered': 'good',
  'version.loaded': 'good',
  'version.held': 'warn',
  'version.failed': 'bad',
  'problem.began': 'bad',
  'problem.ended': 'good',
};

export const toneOf = ({ type }: QuaysideEvent): Tone => TONES[type] ?? 'idle';

const OPTIONS: Partial<Record<string, string>> = {
  allow_deletions: 'allowing its deletions',
  roll_back: 'rolling back',
  reload: 'sending every record again',
  all: 'reading every file again',
  forward: 'only to forward it',
  skip_missing: 'skipping missing messages',
};

interface Parts {
  who: ComponentChildren;
  /** The subject, as a link. */
  it: ComponentChildren;
  /** The received file or the sent one, as a link. */
  file: ComponentChildren;
}

/** Fills a sentence's gaps with links. */
const say = (texts: TemplateStringsArray, ...gaps: ComponentChildren[]) =>
  texts.flatMap((text, index) => [text, gaps[index]]);

const inBrackets = (...details: (string | false | undefined)[]): string =>
  details.some(Boolean) ? ` (${details.filter(Boolean).join(', ')})` : '';

function changesIn({ counts = {} }: QuaysideEvent): string {
  const changes = ['created', 'updated', 'deleted'].flatMap((kind) =>
    counts[kind] ? `${number(counts[kind])} ${kind}` : [],
  );
  if (counts.errors) changes.push(amount(counts.errors, 'error'));
  return changes.join(', ') || 'no change';
}

const sizeOf = ({ counts: { rows, bytes } = {} }: QuaysideEvent): string =>
  inBrackets(rows !== undefined && amount(rows, 'row'), bytes !== undefined && formatBytes(bytes));

const optionsOf = ({ options = [] }: QuaysideEvent): string =>
  options.map((name) => `, ${OPTIONS[name] ?? name}`).join('');
const problemOf = ({ kind = '' }: QuaysideEvent): string => (TITLES as Record<string, string>)[kind] ?? kind;
const tokenOf = ({ name, subject, role }: QuaysideEvent): string => `the token ${name ?? subject}${inBrackets(role)}`;
const placeOf = ({ about }: QuaysideEvent, it: ComponentChildren) => about !== 'system' && say` for ${it}`;

const SENTENCES: Record<QuaysideEvent['type'], (parts: Parts, event: QuaysideEvent) => ComponentChildren> = {
  'file.received': ({ it, file }, event) => say`${it} received ${file}${sizeOf(event)}.`,
  'version.loaded': ({ it, file }, event) => say`${it} loaded ${file}: ${changesIn(event)}.`,
  'version.held': ({ it, file }, { reason }) => say`${it} held ${file} back${inBrackets(reason)}.`,
  'version.failed': ({ it, file }, { reason }) =>
    reason === 'PartlyLoaded'
      ? say`${it} loaded only a part of ${file}.`
      : say`${it} failed to load ${file}${inBrackets(reason)}.`,
  'file.delivered': ({ it, file }, event) => say`${it} delivered ${file}${sizeOf(event)}.`,
  'problem.began': ({ it }, event) => say`A problem began${placeOf(event, it)}: ${problemOf(event)}.`,
  'problem.ended': ({ it }, event) => say`A problem ended${placeOf(event, it)}: ${problemOf(event)}.`,
  apply: ({ who, it }, { change, about }) => say`${who} ${change} the ${about} ${it}.`,
  run: ({ who, it }) => say`${who} started a run of ${it}.`,
  cancel: ({ who, it }) => say`${who} cancelled a run of ${it}.`,
  pause: ({ who, it }) => say`${who} paused ${it}.`,
  resume: ({ who, it }) => say`${who} resumed ${it}.`,
  replay: ({ who, it, file }, event) => say`${who} replayed ${file} in ${it}${optionsOf(event)}.`,
  dismiss: ({ who, it, file }, event) => say`${who} dismissed ${event.file ? file : 'the unloaded data'} of ${it}.`,
  forget: ({ who, it }, { counts }) =>
    say`${who} removed ${counts?.versions === undefined ? 'old versions' : amount(counts.versions, 'old version')} of ${it}.`,
  flush: ({ who, it }) => say`${who} flushed ${it}.`,
  retry: ({ who, it }, event) => say`${who} retried ${it}${optionsOf(event)}.`,
  resend: ({ who, it, file }) => say`${who} had ${it} send a file again: ${file}.`,
  reseal: ({ who }) => say`${who} changed the secret key.`,
  'config.created': ({ who, it }) => say`${who} created the firehose ${it}.`,
  'config.updated': ({ who, it }) => say`${who} updated the firehose ${it}.`,
  'config.deleted': ({ who, it }) => say`${who} deleted the firehose ${it}.`,
  'token.created': ({ who }, event) => say`${who} created ${tokenOf(event)}.`,
  'token.updated': ({ who }, event) => say`${who} updated ${tokenOf(event)}.`,
  'token.revoked': ({ who }, event) => say`${who} revoked ${tokenOf(event)}.`,
};

export function EventSentence({ event }: { event: QuaysideEvent }) {
  const { type, subject, by, version, file, name } = event;
  const [feed, firehose] = [useFeed(subject), useFirehose(subject)];
  const isOfFeed = type === 'file.received' || type === 'replay' || type === 'forget' || type.startsWith('version.');
  const about = isOfFeed ? 'feed' : (event.about ?? 'firehose');
  // A firehose that has been deleted has no view.
  const to = about === 'firehose' && !firehose ? undefined : hrefOf(about, subject);
  const label = about === 'firehose' && firehose ? labelOf(firehose) : (name ?? subject);
  const toFile = version
    ? href('version', { feed: subject, at: version })
    : firehose && href('firehose', { id: subject, file: event.number });
  const link = (text: string, target?: string) => (target ? <a href={target}>{text}</a> : text);
  // A file that belongs to no declared feed is a subject of its own, under its source.
  const source = type === 'file.received' && !feed && subject.split('/')[0];
  const parts = {
    who: <strong>{whoIs(by)}</strong>,
    it: source ? link(source, href('source', { source })) : link(label, to),
    file: link(file ?? (version ? `the version of ${exactly(version)}` : 'a file'), toFile),
  };
  return (
    <>
      {SENTENCES[type](parts, event)}
      {type in TONES && by !== SCHEDULE && <span class="quiet"> Started by {whoIs(by, true)}.</span>}
    </>
  );
}
