import { QuaysideError } from '../../../domain/failures.js';
import type { HostKey } from '../../contracts/place.js';
import { hostKeyTypes } from './algorithms.js';
import type { Hop, TrustedKey } from './hop.js';
import type { HostKeyPins } from './host-key-pins.js';

const ACCEPT_NEW_KEY = 'set it as host_key, or run `quayside check --accept-host-key`';

/** Decides whether one hop is the server that it should be, over all the connections of a session. */
export class HostKeyCheck {
  /** The key that the server showed and we accepted. */
  accepted: HostKey | undefined;
  /** The failure for the first key that was turned away. */
  mismatch: QuaysideError | undefined;
  /** The types of key to ask for, those of the trusted keys first. */
  types: string[];
  private otherTypeMayMatch = false;

  private constructor(
    readonly hop: Hop,
    private trusted: TrustedKey[],
    private readonly pins: HostKeyPins,
    legacy: boolean,
  ) {
    const rank = (type: string): number => (trusted.some((key) => key.type === type) ? 0 : 1);
    this.types = hostKeyTypes(legacy).sort((a, b) => rank(a) - rank(b));
  }

  static async of(hop: Hop, pins: HostKeyPins, legacy: boolean): Promise<HostKeyCheck> {
    const pinned = hop.trusted.length === 0 ? await pins.get(hop.address) : undefined;
    return new HostKeyCheck(hop, pinned ? [pinned] : hop.trusted, pins, legacy);
  }

  check(key: HostKey): void {
    const among = (keys: TrustedKey[]): boolean => keys.some(({ fingerprint }) => fingerprint === key.fingerprint);
    if (among(this.hop.revoked)) throw this.refuse(key, 'which known_hosts lists as revoked');
    if (this.trusted.length > 0 && !among(this.trusted)) {
      // A server has one key of each type, and may have shown another than the one that we know.
      this.types = this.types.filter((type) => type !== key.type);
      this.otherTypeMayMatch = this.types.some((type) => this.trusted.some((known) => (known.type ?? type) === type));
      throw this.refuse(key, `not the expected ${this.trusted.map(({ fingerprint }) => fingerprint).join(' or ')}`);
    }
    this.accepted = key;
  }

  /** Whether the last key was turned away and another type is worth asking for. True once for each such key. */
  takeRetry(): boolean {
    const retry = this.otherTypeMayMatch;
    this.otherTypeMayMatch = false;
    return retry;
  }

  /** Pins the key if it is the first that this address has shown. */
  async pin(): Promise<void> {
    this.mismatch = undefined;
    if (this.trusted.length > 0) return;
    this.trusted = [await this.pins.pin(this.hop.address, this.accepted!)];
    this.check(this.accepted!);
  }

  private refuse(key: HostKey, why: string): QuaysideError {
    const remedy = this.hop.trusted.length > 0 ? 'update host_key or known_hosts' : ACCEPT_NEW_KEY;
    return (this.mismatch ??= new QuaysideError(
      'HostKeyMismatch',
      `${this.hop.address} showed the host key ${key.fingerprint} (${key.type}), ${why}. No credential was sent. ` +
        `If the partner confirms the new key, ${remedy}.`,
    ));
  }
}
