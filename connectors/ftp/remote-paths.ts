import { posix } from 'node:path';
import { ignoreFileRefused, QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import type { RemoteAttributes } from '../contracts/place.js';
import { replaceFile } from '../replace-file.js';
import { isDone, isUnknownCommand, refusal, type Reply } from './control.js';
import type { LinePool } from './line-pool.js';
import { parseTime } from './listing.js';
import { pathInReply } from './login.js';

const DENIED = /denied|not (permitted|allowed)|forbidden/i;

/** A line end would start another command. */
export const canBeSent = (path: string): boolean => !/[\r\n\0]/.test(path);

/** The operations on paths. Servers say 550 for a missing file and a forbidden one alike, so a refusal is checked. */
export class RemotePaths {
  constructor(private readonly pool: LinePool) {}

  /** Every path goes through this before it is sent. A listing changes the working directory, so none stays relative. */
  absolute(path: string): string {
    const { home } = this.pool.server;
    if (!path.startsWith('/') && home === undefined)
      throw new QuaysideError(
        'Unsupported',
        `${this.pool.address} does not name its home folder. Start the path with /.`,
      );
    const whole = posix.join(path.startsWith('/') ? '/' : home!, path).replace(/(?<=.)\/$/, '');
    if (canBeSent(whole)) return whole;
    const name = JSON.stringify(readablePath(path));
    throw new QuaysideError(
      'FileRefused',
      `FTP cannot name ${name}, because it has a line end. The file needs another name.`,
    );
  }

  async stat(path: string): Promise<RemoteAttributes | undefined> {
    const whole = this.absolute(path);
    return this.attributesFrom(whole, await this.pool.ask(sizeAndTimeOf(whole)));
  }

  /** Takes the replies to `sizeAndTimeOf`, and asks further if they are not clear. */
  async attributesFrom(path: string, replies: Reply[]): Promise<RemoteAttributes | undefined> {
    const [sized, timed] = replies as [Reply, Reply];
    const [size, modifiedMs] = [sizeIn(sized), parseTime(timed)];
    if (size !== undefined) return { kind: 'file', size, modifiedMs };
    const [entered, facts] = await this.pool.ask([
      `CWD ${path}`,
      ...(this.pool.server.hasMlsd ? [`MLST ${path}`] : []),
    ]);
    if (isDone(entered!)) return { kind: 'directory', size, modifiedMs: modifiedMs ?? (facts && parseTime(facts)) };
    if (modifiedMs !== undefined) return { kind: 'file', size, modifiedMs };
    const reply = isUnknownCommand(sized) ? timed : sized;
    const isMissing = [450, 550, 553].includes(reply.code) && !DENIED.test(reply.message.replace(path, ''));
    if (isMissing) return undefined;
    throw refusal(`look at ${path}`, reply);
  }

  async realPath(path: string): Promise<string | undefined> {
    if (!canBeSent(path)) return undefined;
    const [entered, named] = await this.pool.ask([`CWD ${this.absolute(path)}`, 'PWD']);
    return isDone(entered!) ? pathInReply(named!) : undefined;
  }

  async rename(from: string, to: string, overwrite = false): Promise<void> {
    const [source, target] = [this.absolute(from), this.absolute(to)];
    // RNTO waits for its RNFR. After a refused one, a server may still remember an earlier name, and rename that file.
    const reply = await this.pool.run(
      async ({ control }) => {
        const chosen = await control.request(`RNFR ${source}`);
        return chosen.code >= 400 ? chosen : control.request(`RNTO ${target}`);
      },
      { isUrgent: true },
    );
    if (isDone(reply)) return;
    if (!overwrite || !(await this.stat(from)) || (await this.stat(to))?.kind !== 'file')
      throw refusal(`rename ${from} to ${to}`, reply);
    await replaceFile(this, from, to, ignoreFileRefused);
  }

  async remove(path: string): Promise<void> {
    const [reply] = await this.pool.ask([`DELE ${this.absolute(path)}`]);
    if (!isDone(reply!) && (await this.stat(path))) throw refusal(`remove ${path}`, reply!);
  }

  async makeDirectories(path: string): Promise<void> {
    const whole = this.absolute(path);
    const parent = posix.dirname(whole);
    if (parent === whole || whole === this.pool.server.home) return;
    if ((await this.pool.ask([`CWD ${whole}`])).every(isDone)) return;
    // A parent that we may neither enter nor create can still be there.
    await this.makeDirectories(parent).catch(ignoreFileRefused);
    const [made, entered] = await this.pool.ask([`MKD ${whole}`, `CWD ${whole}`]);
    if (!isDone(made!) && !isDone(entered!)) throw refusal(`create the folder ${path}`, made!);
  }
}

/** MLST would be one command, but ProFTPD answers it for a link with the size of the link itself. */
export const sizeAndTimeOf = (path: string): string[] => [`SIZE ${path}`, `MDTM ${path}`];

export function sizeIn({ message }: Reply): number | undefined {
  const size = /^213 +(\d+)\s*$/.exec(message)?.[1];
  return size === undefined ? undefined : Number(size);
}
