import type { InboundPgp, OutboundPgp } from '../../domain/schemas/pgp.js';
import { inboundKeys, outboundKeys } from './keys.js';

/** Finds, without a file, what would make every file fail. Rejects with `BadConfiguration`. */
export async function checkPgpKeys(settings: InboundPgp | OutboundPgp): Promise<void> {
  await ('public_key' in settings ? outboundKeys(settings) : inboundKeys(settings));
}
