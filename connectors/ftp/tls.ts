import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { createSecureContext, type ConnectionOptions } from 'node:tls';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { contextWithAuthorities, untrustedCertificate } from '../../platform/authorities.js';
import type { Connection } from './schema.js';

/** TLS 1.3 guesses that the server has the first. vsftpd has no other, and a wrong guess costs each file a round trip. */
const CURVES = 'P-256:X25519:P-384:P-521';

const SET_CA =
  "Set ca or ca_file to the certificate of the partner's authority, or to the server's own if it is self-signed";

/** For the control connection and the data connections alike. Undefined with `tls: none`. */
export function tlsOptionsOf({ host, tls, ca }: Connection): ConnectionOptions | undefined {
  if (tls === 'none') {
    if (ca) throw new QuaysideError('BadConfiguration', 'ca has no effect with tls: none. Remove one of them.');
    return undefined;
  }
  return {
    host,
    servername: isIP(host) ? undefined : host,
    // Otherwise NODE_TLS_REJECT_UNAUTHORIZED could turn the check off.
    rejectUnauthorized: true,
    // Each file has a connection of its own, and all of them share this context.
    secureContext: ca ? contextTrusting(ca) : contextWithAuthorities({ ecdhCurve: CURVES }),
  };
}

function contextTrusting(ca: string) {
  try {
    // A context would pass over a damaged certificate without a word.
    new X509Certificate(ca).toString();
    return createSecureContext({ ca, ecdhCurve: CURVES });
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `ca is not a certificate in PEM format: ${failureOf(error).message}.`);
  }
}

export const certificateFailure = (error: unknown, address: string): QuaysideError | undefined =>
  untrustedCertificate(error, address, SET_CA);
