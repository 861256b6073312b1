const BYTE_UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

/** Escapes control characters, and those that turn or break a line. Partners choose file names and error texts, and those must not control a terminal. */
export const printable = (text: string): string =>
  text
    .replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`)
    .replace(/[\u2028-\u202e\u2066-\u2069]/g, (character) => `\\u${character.charCodeAt(0).toString(16)}`);

export function formatBytes(bytes: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

/** `1 file`, `2 files`. */
export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** `a, b or c`. */
export const eitherOf = (names: string[]): string =>
  [names.slice(0, -1).join(', '), ...names.slice(-1)].filter(Boolean).join(' or ');

/** Names that differ only in letter case, spacing or the way an accent is stored are the same name. */
export const foldName = (name: string): string => name.normalize('NFKC').trim().replace(/\s+/g, ' ').toLowerCase();

/** A partner's text, short enough for a message. */
export const quoted = (text: string): string => JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);

export const quotedList = (texts: string[]): string =>
  texts.slice(0, 30).map(quoted).join(', ') + (texts.length > 30 ? ` and ${texts.length - 30} more` : '');
