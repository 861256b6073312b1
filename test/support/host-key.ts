import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './scratch.js';

/** An ECDSA key in PEM, which every test server reads. */
export function generateHostKey(): { file: string; text: string } {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  const text = privateKey.export({ format: 'pem', type: 'sec1' }).toString();
  const file = join(scratchFolder('key'), 'host');
  writeFileSync(file, text, { mode: 0o600 });
  return { file, text };
}
