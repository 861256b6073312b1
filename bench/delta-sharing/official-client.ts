import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { scratchFolder } from '../../test/support/scratch.js';
import type { SharingServer } from '../../test/support/sharing-server.js';
import { installPackage } from '../../worker/local/programs.js';
import { execute } from '../bench.js';

/**
 * Gives a function that runs Python with `delta_sharing` imported and `url` naming one of the server's tables, and
 * resolves to what it printed.
 */
export async function officialClient(sharing: SharingServer) {
  const python = join(await installPackage('delta-sharing-python=1.0.5'), 'bin', 'python');
  const profile = join(scratchFolder('profile'), 'profile.share');
  await writeFile(profile, JSON.stringify(sharing.profile));
  return (table: string, program: string, ...args: string[]): Promise<string> =>
    execute(python, [
      '-c',
      `import sys, delta_sharing\nurl, *args = sys.argv[1:]\n${program}`,
      `${profile}#share.default.${table}`,
      ...args,
    ]);
}
