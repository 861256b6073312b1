import { printable } from '../printable.js';
import type { Notice } from './incidents.js';

/** Slack cuts a message at 40,000 characters, and other chats sooner. */
const MOST_CHARACTERS = 12_000;

/**
 * A code span is plain text in every chat that takes Slack's format. Slack reads `<…>` even there, and the zero-width
 * space keeps the chats that know `@everyone` from finding it.
 */
const literal = (text: string): string =>
  `\`${printable(text)
    .replaceAll('`', "'")
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replaceAll('@', '@\u200b')}\``;

function lineFor({ state, since, problem: { title, about, label, message } }: Notice): string {
  const subject = `${about} ${literal(label)}`;
  return state === 'firing'
    ? `🔴 ${title}: ${subject}\n${literal(message)}`
    : `✅ Recovered: ${subject} (${title.toLowerCase()}, since ${since})`;
}

/** One message for as many of the first notices as fit, since chats allow about one a second. */
export function slackMessage(notices: Notice[]) {
  const lines: string[] = [];
  let characters = 0;
  for (const notice of notices) {
    const line = lineFor(notice);
    if ((characters += line.length) > MOST_CHARACTERS && lines.length > 0) break;
    lines.push(line);
  }
  const alerts = notices
    .slice(0, lines.length)
    .map(({ number, state, since, problem: { kind, subject } }) => ({ number, state, kind, subject, since }));
  return { text: lines.join('\n'), unfurl_links: false, unfurl_media: false, alerts };
}
