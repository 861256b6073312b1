import { failureOf, QuaysideError } from '../../domain/failures.js';
import { hideSecret, redact } from '../../domain/redaction.js';
import type { Environment } from '../settings.js';

export const POST_LIMIT_MS = 10_000;

/** Whoever knows the URL can post to the channel, so no message shows more of it than its host. */
export function alertUrlOf({ QUAYSIDE_ALERT_URL: text }: Environment): URL | undefined {
  if (!text) return undefined;
  hideSecret(text);
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new QuaysideError(
    'BadConfiguration',
    'QUAYSIDE_ALERT_URL must be an http or https URL, with no user name or password before the host.',
  );
}

/** Resolves to what went wrong, if anything did. */
export async function postAlert(url: URL, message: object): Promise<string | undefined> {
  try {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(message),
      redirect: 'manual',
      signal: AbortSignal.timeout(POST_LIMIT_MS),
    });
    await response.body?.cancel();
    return response.ok ? undefined : `${url.host} answered HTTP ${response.status}`;
  } catch (error) {
    return `${url.host}: ${redact(failureOf(error).message)}`;
  }
}
