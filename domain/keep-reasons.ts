/** Why retention and `forget` keep an old version, as the command and the page say it. */
export const KEEP_REASONS = {
  newest: 'It is the newest version that the feed has received or read.',
  loaded: 'It was loaded last, and the next version is compared with it.',
  pending: 'It is still being stored or loaded.',
  after_pending: 'An older version is still being stored or loaded.',
  problem: 'It is held, unreadable, late or partly loaded. Dismiss that problem first.',
  replayed: 'A replay of it is waiting.',
  appended: 'The feed has `append`. A reload and a repeated file need these records. Only `retention` removes them.',
  forwarded: 'A firehose still needs the file, to deliver or resend it.',
  sibling: 'A sibling feed has yet to copy the file.',
} as const;

export type KeepReason = keyof typeof KEEP_REASONS;
