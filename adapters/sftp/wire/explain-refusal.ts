import { QuaysideError } from '../../../domain/failures.js';
import { readablePath } from '../../../domain/pull/remote-names.js';
import { isRefusal, STATUS } from './protocol.js';

const FULL: number[] = [STATUS.noSpace, STATUS.quotaExceeded];
const BROKEN: number[] = [STATUS.noConnection, STATUS.connectionLost];

/**
 * Turns the server's "no" into our failure, and leaves other errors alone. `action` completes "The server refused to …".
 * Version 3 has one status for a full disk, a failing one and much else, so once a file is open (`midway`) only a
 * denied permission is taken as final.
 */
export function explainRefusal(error: unknown, action: string, { midway = false } = {}): unknown {
  if (!isRefusal(error)) return error;
  const full =
    FULL.includes(error.status) || /no space|not enough space|disk (is )?full|quota exc/i.test(error.message);
  if (full || BROKEN.includes(error.status) || (midway && error.status !== STATUS.permissionDenied)) {
    const hint = full || action.startsWith('write') ? ' Its disk or quota may be full.' : '';
    return new QuaysideError('NetworkError', `The server failed to ${readablePath(action)}: ${error.message}.${hint}`);
  }
  return new QuaysideError('FileRefused', `The server refused to ${readablePath(action)}: ${error.message}.`);
}
