type OpenPgp = typeof import('openpgp');

/** Most runs have no PGP, so the library loads on first use. It is set to accept the keys that GnuPG accepts. */
export async function loadOpenPgp(): Promise<OpenPgp> {
  const openpgp = await import('openpgp');
  Object.assign(openpgp.config, {
    // Banks still hand out DSA and ElGamal keys, and Java tools make keys that do not say what they are for.
    rejectPublicKeyAlgorithms: new Set(),
    allowMissingKeyFlags: true,
    // Some senders encrypt to the primary key, whatever it is marked for.
    allowInsecureDecryptionWithSigningKeys: true,
    // Otherwise the whole file is held in memory. The output gets its name only after the integrity check.
    allowUnauthenticatedStream: true,
  });
  return openpgp;
}
