import { hash } from 'node:crypto';
import type { Key, PrivateKey } from 'openpgp';
import { QuaysideError } from '../../domain/failures.js';
import { hideSecretsIn } from '../schemas/secrets.js';
import { inboundPgpSchema, type InboundPgp, type OutboundPgp } from './schema.js';

type OpenPgp = typeof import('openpgp');

const MAX_RECIPIENTS = 4;

/** Room for a session key for each recipient and one signature (2 KiB each with the largest RSA keys), plus headers. */
const FIXED_BYTES = 12 * 1024;
/** A message has two layers, and each adds at most one length byte per 512 bytes. */
const BYTES_PER_EXTRA_BYTE = 200;
const ARMOURED_KEY = /-----BEGIN PGP (PUBLIC|PRIVATE) KEY BLOCK-----[^]*?-----END PGP \1 KEY BLOCK-----/g;
const MAX_UNLOCKED = 64;

/** Unlocking is slow on purpose, and a pull may bring a thousand files. */
const unlocked = new Map<string, PrivateKey[]>();

/** Finds, without a file, what would make every file fail. Rejects with `BadConfiguration`. */
export async function checkPgpKeys(settings: InboundPgp | OutboundPgp): Promise<void> {
  await ('public_key' in settings ? outboundKeys(settings) : inboundKeys(settings));
}

/** Throws `BadConfiguration`. Expired keys are fine here: they still open what was sent in their time. */
export async function inboundKeys(settings: InboundPgp): Promise<{ ours: PrivateKey[]; theirs: Key[] }> {
  const { private_key, passphrase, verify_key } = hideSecretsIn(inboundPgpSchema, settings);
  return {
    ours: private_key ? await readPrivateKeys(private_key, passphrase, 'private_key') : [],
    theirs: verify_key ? await readKeys(verify_key, 'verify_key') : [],
  };
}

/** Throws `BadConfiguration`. */
export async function outboundKeys(settings: OutboundPgp): Promise<{ ours: PrivateKey[]; theirs: Key[] }> {
  const { public_key, sign_key, passphrase } = settings;
  const theirs = await readKeys(public_key, 'public_key');
  const ours = sign_key ? await readPrivateKeys(sign_key, passphrase, 'sign_key') : [];
  if (theirs.length > MAX_RECIPIENTS) throw badSetting('public_key', `holds more than ${MAX_RECIPIENTS} keys.`);
  if (ours.length > 1) throw badSetting('sign_key', 'holds more than one key.');
  for (const key of theirs) await key.getEncryptionKey().catch(explain('public_key', 'cannot encrypt'));
  for (const key of ours) await key.getSigningKey().catch(explain('sign_key', 'cannot sign'));
  return { ours, theirs };
}

/** The most that `encryptFile` adds to a file of this size or less, signature included. */
export const encryptionOverheadBytes = (plainBytes: number): number =>
  FIXED_BYTES + Math.ceil(plainBytes / BYTES_PER_EXTRA_BYTE);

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

/** Accepts several keys, in one block or in many, so that an old and a new key can both be used during a rotation. */
async function readKeys(text: string, setting: string): Promise<Key[]> {
  const openpgp = await loadOpenPgp();
  const blocks = text.replaceAll('\\n', '\n').match(ARMOURED_KEY);
  if (!blocks)
    throw badSetting(setting, 'is not an armoured PGP key. Export it with `gpg --armor`, and give the text.');
  const reading = blocks.map((block) => openpgp.readKeys({ armoredKeys: block.replace(/^[ \t]+/gm, '') }));
  return (await Promise.all(reading).catch(explain(setting, 'cannot be read'))).flat();
}

async function readPrivateKeys(text: string, passphrase: string | undefined, setting: string): Promise<PrivateKey[]> {
  const id = hash('sha256', JSON.stringify([text, passphrase]));
  const known = unlocked.get(id);
  if (known) return known;
  const { decryptKey } = await loadOpenPgp();
  const keys: PrivateKey[] = [];
  for (const privateKey of await readKeys(text, setting)) {
    if (!privateKey.isPrivate())
      throw badSetting(setting, 'is a public key. Export it with `gpg --export-secret-keys --armor`.');
    if (privateKey.isDecrypted()) keys.push(privateKey);
    else if (!passphrase) throw badSetting(setting, 'is locked. Set pgp.passphrase.');
    else
      keys.push(
        await decryptKey({ privateKey, passphrase }).catch(explain(setting, 'does not open with pgp.passphrase')),
      );
  }
  if (unlocked.size >= MAX_UNLOCKED) unlocked.clear();
  unlocked.set(id, keys);
  return keys;
}

const badSetting = (setting: string, why: string): QuaysideError =>
  new QuaysideError('BadConfiguration', `pgp.${setting} ${why}`);

const explain = (setting: string, what: string) => (error: Error) =>
  Promise.reject(badSetting(setting, `${what}: ${error.message}.`));
