import type { Algorithms, ServerHostKeyAlgorithm } from 'ssh2';

const GROUP_EXCHANGE = 'diffie-hellman-group-exchange-sha256';

/** The types of host key, best first. */
export const hostKeyTypes = (legacy: boolean): string[] => [
  'ssh-ed25519',
  'ecdsa-sha2-nistp256',
  'ecdsa-sha2-nistp384',
  'ecdsa-sha2-nistp521',
  'ssh-rsa',
  ...(legacy ? ['ssh-dss'] : []),
];

/** Legacy algorithms come last, so a server that knows better ones still gets those. */
export function algorithmsFor(keyTypes: string[], legacy: boolean): Algorithms {
  const ifLegacy = <T extends string>(...names: T[]): T[] => (legacy ? names : []);
  const signatures = (type: string): string[] =>
    type === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256', ...ifLegacy(type)] : [type];
  return {
    serverHostKey: keyTypes.flatMap(signatures) as ServerHostKeyAlgorithm[],
    // Checking a group that the server chose blocks the event loop for many seconds, so those exchanges come last.
    kex: {
      remove: [GROUP_EXCHANGE],
      prepend: [],
      append: legacy
        ? [
            'diffie-hellman-group14-sha1',
            GROUP_EXCHANGE,
            'diffie-hellman-group-exchange-sha1',
            'diffie-hellman-group1-sha1',
          ]
        : [GROUP_EXCHANGE],
    },
    cipher: { remove: [], prepend: [], append: ifLegacy('aes256-cbc', 'aes192-cbc', 'aes128-cbc', '3des-cbc') },
    hmac: {
      remove: [],
      prepend: [],
      append: ifLegacy('hmac-sha2-256-96', 'hmac-sha2-512-96', 'hmac-sha1-96', 'hmac-md5'),
    },
  };
}
