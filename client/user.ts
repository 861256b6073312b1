import { userInfo } from 'node:os';

/** The login name of whoever runs the command. A container's user may have only a number. */
export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}

/** As events name that user. */
export const byUser = (): string => `user:${userName()}`;
