import { equal } from 'node:assert/strict';
import { statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { execute, findPeer, type Bench } from '../bench.js';
import { rcloneSource, sshOptions } from '../pull/peers.js';
import type { Rig } from './rig.js';

/** Both peers, like us, upload under another name and rename. `to` is a folder on the server. */

async function rcloneTo({ remote }: Rig, file: string, to: string): Promise<void> {
  const [directory, ...settings] = await rcloneSource(remote);
  const args = [file, `${directory}/${to}`, ...settings, '--no-check-dest', '--sftp-set-modtime=false'];
  await execute(await findPeer('rclone'), ['copy', ...args]);
}

export async function sftpTo({ remote }: Rig, files: string | string[], to: string): Promise<void> {
  const paths = [files].flat();
  const script = `${paths[0]}.batch`;
  const steps = paths.map((file) => {
    const path = `${to}/${basename(file)}`;
    return `put ${file} ${path}.part\nrename ${path}.part ${path}\n`;
  });
  writeFileSync(script, `-mkdir ${to}\n${steps.join('')}`);
  const options = [...sshOptions(remote), '-S', await findPeer('ssh'), '-P', String(remote.port), '-b', script];
  await execute(await findPeer('sftp'), [...options, `${remote.username}@127.0.0.1`]);
}

/** How long each peer takes to deliver `file`. In a script, sftp cannot give a password. */
export async function timeUploads(bench: Bench, rig: Rig, file: string): Promise<[string, number][]> {
  const times: [string, number][] = [];
  for (const [peer, upload] of Object.entries({ rclone: rcloneTo, ...(rig.remote.keyFile && { sftp: sftpTo }) })) {
    times.push([peer, await bench.median((run) => rig.time(() => upload(rig, file, `${peer}-${run}`)))]);
    equal(statSync(join(rig.partner.folder, `${peer}-0`, basename(file))).size, statSync(file).size);
  }
  return times;
}
