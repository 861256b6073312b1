import { unescape } from 'node:querystring';
import { hideSecret } from '../../domain/redaction.js';

const LONGEST_SHOWN_PARAMETER = 15;

/** The vault hides a URL as a whole. A server or a driver may echo just its password, or a token in its query. */
export function hideSecretsInUrl(text: string): void {
  const password = /^[^/]*\/\/[^:/]*:([^/]*)@/.exec(text)?.[1] ?? '';
  const parameters = [...text.matchAll(/[?&]([^=&]*)=([^&{}]+)/g)]
    .filter(
      ([, name = '', value = '']) => /pass|token|key|secret/i.test(name) || value.length > LONGEST_SHOWN_PARAMETER,
    )
    .map(([, , value = '']) => value);
  for (const secret of [password, ...parameters]) [secret, unescape(secret)].forEach(hideSecret);
}
