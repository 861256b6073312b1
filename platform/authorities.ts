import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { SecureContext, SecureContextOptions } from 'node:tls';
import { failureOf, QuaysideError } from '../domain/failures.js';

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const SET_AUTHORITY =
  "If a private authority signed it, set NODE_EXTRA_CA_CERTS to a PEM file with that authority's certificate. " +
  'Then restart `quayside up` or the workers';

/** The codes with which Node turns a certificate down. */
const UNKNOWN_AUTHORITY = /SELF_SIGNED|^UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|^CERT_(UNTRUSTED|SIGNATURE_FAILURE)/;
const WRONG_NAME = /^(ERR_TLS_CERT_ALTNAME_INVALID|HOSTNAME_MISMATCH)$/;
const INVALID = /^(CERT_|ERROR_IN_CERT_|INVALID_(CA|PURPOSE)$|PATH_LENGTH_EXCEEDED$)/;

let trusted: { path: string; context: SecureContext } | undefined;

/**
 * The `secureContext` for every TLS connection: Node's own authorities, and those in NODE_EXTRA_CA_CERTS. Node reads that
 * variable only as it starts, which is before `.env` is loaded. Undefined if Node's own are all there is.
 */
export function trustedAuthorities(): SecureContext | undefined {
  const path = process.env.NODE_EXTRA_CA_CERTS;
  if (!path) return undefined;
  if (trusted?.path !== path) trusted = { path, context: contextWithAuthorities() };
  return trusted.context;
}

/** The same for a client that has a certificate of its own. It takes some milliseconds to make. */
export function contextWithAuthorities(options?: SecureContextOptions): SecureContext {
  // The option `ca` would replace the authorities that Node was started with, such as the system's.
  const context = process.getBuiltinModule('node:tls').createSecureContext(options);
  (context.context as { addCACert(pem: string): void }).addCACert(privateAuthorities().join('\n'));
  return context;
}

/** The certificates in NODE_EXTRA_CA_CERTS, as PEM. */
export function privateAuthorities(): string[] {
  const path = process.env.NODE_EXTRA_CA_CERTS;
  if (!path) return [];
  try {
    const certificates = readFileSync(path, 'latin1').match(PEM_CERTIFICATE);
    if (!certificates) throw new Error('it has no certificate in PEM format');
    return certificates.map((pem) => new X509Certificate(pem).toString());
  } catch (error) {
    throw new QuaysideError(
      'BadConfiguration',
      `Cannot use ${path} as NODE_EXTRA_CA_CERTS: ${failureOf(error).message}.`,
    );
  }
}

/** The failure to report if `error` says that the certificate of `host` was turned down. */
export function untrustedCertificate(error: unknown, host: string, howToTrust = SET_AUTHORITY) {
  const { code, message } = (error ?? {}) as NodeJS.ErrnoException;
  const advices: [RegExp, string][] = [
    [UNKNOWN_AUTHORITY, howToTrust],
    [WRONG_NAME, 'Use a host name that the certificate lists'],
    [INVALID, "Check this machine's clock, or ask the server's owner for a valid certificate"],
  ];
  const advice = advices.find(([codes]) => codes.test(String(code)))?.[1];
  if (!advice) return undefined;
  // Node 24 adds advice of its own, about a flag of `node`.
  const cause = message.replace(/;.*/s, '');
  return new QuaysideError('CertificateNotTrusted', `The certificate of ${host} is not trusted (${cause}). ${advice}.`);
}
