import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from '../../worker/local/programs.js';
import { scratchFolder } from './scratch.js';

export interface PgpKeyPair {
  /** For `--recipient` and `--local-user`. */
  fingerprint: string;
  publicKey: string;
  privateKey: string;
}

export interface GnuPg {
  /** Rejects if gpg fails. */
  run: (...args: string[]) => Promise<{ stdout: string; stderr: string }>;
  /** The same, for a shell. */
  command: string;
  /** `algorithms` are the primary key's and the encryption subkey's. */
  generateKey: (options?: { passphrase?: string; algorithms?: [string, string] }) => Promise<PgpKeyPair>;
  /** Ends its agent. */
  stop: () => Promise<void>;
}

/** GnuPG with a keyring of its own. */
export async function startGnuPg(): Promise<GnuPg> {
  const gpg = await findProgram('gpg', 'gnupg');
  const home = scratchFolder('gpg');
  const flags = ['--homedir', home, '--batch', '--yes', '--pinentry-mode', 'loopback', '--trust-model', 'always'];
  // The agent would otherwise time itself to make each passphrase slow.
  await writeFile(join(home, 'gpg-agent.conf'), 's2k-count 65536\n');
  const run: GnuPg['run'] = (...args) => promisify(execFile)(gpg, [...flags, ...args]);
  return {
    run,
    command: [gpg, ...flags].map((word) => `'${word}'`).join(' '),
    async generateKey({ passphrase = '', algorithms: [primary, subkey] = ['ed25519', 'cv25519'] } = {}) {
      const unlocked = (...args: string[]) => run('--passphrase', passphrase, ...args);
      const made = await unlocked('--status-fd', '1', '--quick-generate-key', crypto.randomUUID(), primary, 'sign');
      const fingerprint = /KEY_CREATED \w (\w+)/.exec(made.stdout)![1]!;
      await unlocked('--quick-add-key', fingerprint, subkey, 'encr');
      return {
        fingerprint,
        publicKey: (await run('--armor', '--export', fingerprint)).stdout,
        privateKey: (await unlocked('--armor', '--export-secret-keys', fingerprint)).stdout,
      };
    },
    async stop() {
      await promisify(execFile)(join(dirname(gpg), 'gpgconf'), ['--homedir', home, '--kill', 'gpg-agent']);
    },
  };
}
