/** Names that differ only in letter case, spacing or the way an accent is stored are the same name. */
export const foldName = (name: string): string => name.normalize('NFKC').trim().replace(/\s+/g, ' ').toLowerCase();

/** A partner's text, short enough for a message. */
export const quoted = (text: string): string => JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);

export const quotedList = (texts: string[]): string =>
  texts.slice(0, 30).map(quoted).join(', ') + (texts.length > 30 ? ` and ${texts.length - 30} more` : '');
