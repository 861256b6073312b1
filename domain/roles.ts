/** What a token may do. Each role after `send` includes the one before it, but only the administrator may also send. */
export const ROLES = ['send', 'read', 'operate', 'admin'] as const;
export type Role = (typeof ROLES)[number];

export const allows = (role: Role, needed: Exclude<Role, 'send'>): boolean =>
  ROLES.indexOf(role) >= ROLES.indexOf(needed);
