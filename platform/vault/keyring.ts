import { createCipheriv, createDecipheriv, createHmac, hash, randomBytes } from 'node:crypto';
import { QuaysideError } from '../../domain/failures.js';

/** A sealed document, as the bucket holds it. */
export interface Envelope {
  keyId: string;
  iv: string;
  tag: string;
  data: string;
}

const CIPHER = 'aes-256-gcm';

/** The secret keys that this process was given: `QUAYSIDE_SECRET_KEY` first, and then the old ones. */
export class Keyring {
  private readonly byId: Map<string, Buffer>;

  constructor(readonly keys: Buffer[]) {
    this.byId = new Map(keys.map((key) => [idOf(key), key]));
  }

  currentId(): string {
    return idOf(this.current());
  }

  has(keyId: string): boolean {
    return this.byId.has(keyId);
  }

  /** Throws unless this process has the key that the installation seals with. */
  require(keyId: string): Buffer {
    const key = this.byId.get(keyId);
    if (key) return key;
    if (this.keys.length === 0) throw noKey();
    throw new QuaysideError(
      'BadConfiguration',
      'This bucket is sealed with another QUAYSIDE_SECRET_KEY. Set the key that the other processes use, or that was in use when the backup was made. A generated key is `secretKey` in their credentials.json. Check MINIO_BUCKET too. To change the key, put the old one in QUAYSIDE_OLD_SECRET_KEYS and run `quayside reseal`. If it is lost, run `quayside reseal --lost-key`.',
    );
  }

  fingerprint(text: string): string {
    return createHmac('sha256', this.current()).update(text).digest('hex');
  }

  /** The envelope opens only under the same `name`. */
  seal(keyId: string, name: string, text: string): Envelope {
    const iv = randomBytes(12);
    const cipher = createCipheriv(CIPHER, this.require(keyId), iv).setAAD(Buffer.from(name));
    const data = Buffer.concat([cipher.update(text), cipher.final()]).toString('base64');
    return { keyId, iv: iv.toString('base64'), tag: cipher.getAuthTag().toString('base64'), data };
  }

  unseal(name: string, { keyId, iv, tag, data }: Envelope): string {
    const decipher = createDecipheriv(CIPHER, this.require(keyId), Buffer.from(iv, 'base64'), { authTagLength: 16 });
    decipher.setAAD(Buffer.from(name)).setAuthTag(Buffer.from(tag, 'base64'));
    return Buffer.concat([decipher.update(data, 'base64'), decipher.final()]).toString();
  }

  private current(): Buffer {
    const [key] = this.keys;
    if (key) return key;
    throw noKey();
  }
}

const idOf = (key: Buffer): string => hash('sha256', key).slice(0, 12);

const noKey = (): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    "QUAYSIDE_SECRET_KEY is not set, and partners' credentials are sealed with it. Give the same one to every process. For a new installation, make one with `openssl rand -base64 32`.",
  );
