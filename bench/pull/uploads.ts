import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { openSession } from '../../connectors/sftp/open-session.js';
import { connectionSchema } from '../../connectors/sftp/schema.js';
import { fileBytes } from '../../platform/file-ranges.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { memoryPins } from '../../test/support/sftp-server.js';
import { seconds, type Bench } from '../bench.js';
import { withPartner } from '../places/rig.js';
import { checkFolder } from './checks.js';
import { MIB, writeFiles } from './directories.js';
import { describeLink, startSftpPartner, type Link } from './partner.js';
import { SFTP_CLIENTS, type ClientName, type SftpClient } from './peers.js';

/** The SFTP engine alone, from the login to the goodbye. */
export const upload =
  (what: string, sizesOf: (bench: Bench) => number[], link: Link, clients: ClientName[] = ['rclone', 'lftp', 'sftp']) =>
  (bench: Bench) =>
    withPartner(startSftpPartner(link), async ({ server, remote }) => {
      const [sizes, local] = [sizesOf(bench), scratchFolder('upload')];
      const manifest = await writeFiles(bench, local, sizes);
      const names = [...manifest.keys()];

      const engine: SftpClient = async ({ remote: { port, directory } }) => {
        const session = await openSession(connectionSchema.parse({ ...server.connection, port }), {
          pins: memoryPins(),
        });
        session.expect({ files: sizes.length, bytes: sizes.reduce((sum, size) => sum + size), upload: true });
        const send = async (name: string, index: number) => {
          const [path, size = 0] = [join(local, name), sizes[index]];
          await session.upload(join(directory, name), size < MIB ? await readFile(path) : fileBytes(path)(0, size));
        };
        await Promise.all(names.map(send)).finally(() => session.close());
      };

      const time = (client: SftpClient) =>
        bench.median(async () => {
          const directory = await mkdtemp(join(server.folder, 'upload-'));
          const elapsed = await seconds(() => client({ way: 'put', remote: { ...remote, directory }, local, names }));
          await checkFolder(manifest, directory);
          await rm(directory, { recursive: true });
          return elapsed;
        });

      const ours = await time(engine);
      const peers: Record<string, number> = {};
      for (const client of clients) peers[client] = await time(SFTP_CLIENTS[client]);
      bench.compare({ what: `Upload ${what} by the SFTP engine, ${describeLink(link)}`, ours, peers });
      await rm(local, { recursive: true });
    });
