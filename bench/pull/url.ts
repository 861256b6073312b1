import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import { startServerProcess } from '../../test/support/sftp-server.js';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { findProgram } from '../../worker/local/programs.js';
import { execute, findPeer, type Bench } from '../bench.js';
import { timeStoring } from '../places/peers.js';
import { Rig } from '../places/rig.js';
import { checkFolder, checkPulled } from './checks.js';
import { MIB } from './directories.js';
import { startSftpPartner } from './partner.js';

const FILE = 'file-0.bin';

export const urlSource = (bench: Bench) =>
  Rig.use(bench, [bench.scaled(256 * MIB)], startSftpPartner({ roundTripMs: 0 }), async (rig) => {
    const { stack, manifest } = rig;
    const [address, curl] = [`${LOOPBACK}:${await freePort()}`, await findProgram('curl', 'curl=8')];
    const url = `http://${address}/${FILE}`;
    const serve = ['serve', 'http', rig.partner.folder, '--addr', address, '--config', ''];
    const server = await startServerProcess([await findPeer('rclone'), ...serve], /Server started/);
    try {
      const ours = await bench.median(async (run) => {
        const name = `web${run}`;
        await putSource(stack.services.vault, { name, ...sourceSchema.parse({ url }) });
        const elapsed = await rig.time(() => stack.output(['run', name]));
        await checkPulled(new Map([[`${name}.bin`, manifest.get(FILE)!]]), stack, name);
        return elapsed;
      });
      const folder = await mkdtemp(join(stack.folder, 'peer-'));
      const fetching = await bench.median(() =>
        rig.time(() => execute(curl, ['--silent', '--fail', '--noproxy', '*', '--output', join(folder, FILE), url])),
      );
      await checkFolder(manifest, folder);
      const peers = { 'curl and rclone': fetching + (await timeStoring(bench, rig, folder)) };
      bench.compare({ what: 'Pull 256 MiB from a URL, loopback', ours, peers });
    } finally {
      await server.stop();
    }
  });
