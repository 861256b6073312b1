import { createCipheriv, createDecipheriv, createHash, createHmac, randomBytes } from 'node:crypto';
import { QuaysideError } from '../domain/failures.js';
import { SEALED } from '../domain/layout.js';
import { hideSecretsIn } from '../domain/redaction.js';
import type { Store } from './store/store.js';

interface Envelope {
  keyId: string;
  iv: string;
  tag: string;
  data: string;
}

const CIPHER = 'aes-256-gcm';
const idOf = (key: Buffer): string => createHash('sha256').update(key).digest('hex').slice(0, 12);

/**
 * JSON documents that hold credentials, each sealed whole and bound to its name. Whatever passes through has its
 * secret fields hidden from this process's logs and errors.
 */
export class Vault {
  constructor(
    private readonly store: Store,
    private readonly keys: Buffer[],
  ) {}

  async get<T>(name: string): Promise<T | undefined> {
    const envelope = await this.store.getJson<Envelope>(SEALED + name);
    return envelope && (this.unseal(name, envelope) as T);
  }

  put(name: string, document: unknown): Promise<void> {
    return this.store.put(SEALED + name, this.seal(name, document));
  }

  /** Resolves to false if the name is taken. */
  create(name: string, document: unknown): Promise<boolean> {
    return this.store.create(SEALED + name, this.seal(name, document));
  }

  remove(names: string[]): Promise<void> {
    return this.store.remove(names.map((name) => SEALED + name));
  }

  /** The whole names that start with `prefix`, in order. */
  async names(prefix = ''): Promise<string[]> {
    return (await this.store.listAll(SEALED + prefix)).map(({ key }) => key.slice(SEALED.length));
  }

  /** Tells whether credentials have changed, in a form that may be stored: it cannot be tested without the key. */
  fingerprint(credentials: unknown): string {
    return createHmac('sha256', this.currentKey()).update(JSON.stringify(credentials)).digest('hex');
  }

  /** Seals again whatever an old key sealed, and resolves to how many documents that was. */
  async reseal(): Promise<number> {
    let count = 0;
    for (const name of await this.names()) {
      const envelope = await this.store.getJson<Envelope>(SEALED + name);
      if (!envelope || envelope.keyId === idOf(this.currentKey())) continue;
      await this.put(name, this.unseal(name, envelope));
      count++;
    }
    return count;
  }

  private currentKey(): Buffer {
    const [key] = this.keys;
    if (key) return key;
    throw new QuaysideError(
      'BadConfiguration',
      "QUAYSIDE_SECRET_KEY is not set, and partners' credentials are sealed with it. Make one with `openssl rand -base64 32`, and give the same one to every process.",
    );
  }

  private seal(name: string, document: unknown): string {
    hideSecretsIn(document);
    const key = this.currentKey();
    const iv = randomBytes(12);
    const cipher = createCipheriv(CIPHER, key, iv).setAAD(Buffer.from(name));
    const data = Buffer.concat([cipher.update(JSON.stringify(document)), cipher.final()]).toString('base64');
    return JSON.stringify({
      keyId: idOf(key),
      iv: iv.toString('base64'),
      tag: cipher.getAuthTag().toString('base64'),
      data,
    } satisfies Envelope);
  }

  private unseal(name: string, { keyId, iv, tag, data }: Envelope): unknown {
    const key = [this.currentKey(), ...this.keys].find((candidate) => idOf(candidate) === keyId);
    if (!key) {
      throw new QuaysideError(
        'BadConfiguration',
        `${name} was sealed with another QUAYSIDE_SECRET_KEY. Set that one, or add it to QUAYSIDE_OLD_SECRET_KEYS.`,
      );
    }
    const decipher = createDecipheriv(CIPHER, key, Buffer.from(iv, 'base64'), { authTagLength: 16 });
    decipher.setAAD(Buffer.from(name)).setAuthTag(Buffer.from(tag, 'base64'));
    const document: unknown = JSON.parse(Buffer.concat([decipher.update(data, 'base64'), decipher.final()]).toString());
    hideSecretsIn(document);
    return document;
  }
}
