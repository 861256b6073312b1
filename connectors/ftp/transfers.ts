import { ignoreFileRefused, isFailure, QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import type { DownloadSink, RemoteAttributes } from '../contracts/place.js';
import { notSteady, skipping } from '../downloads.js';
import { isDone, quote, refusal } from './control.js';
import type { LinePool } from './line-pool.js';
import { sizeAndTimeOf, sizeIn, type RemotePaths } from './remote-paths.js';

/** A firewall soon forgets a connection that is half closed, so only a short transfer closes early. */
const CLOSES_EARLY_BYTES = 256 << 10;
/** The servers with which a transfer failed after it had closed early. A proxy may take that for the end. */
const needsLateClose = new Set<string>();

/** Moves files. A server confirms a transfer that a proxy has cut, so each is checked against the file's size. */
export class Transfers {
  constructor(
    private readonly pool: LinePool,
    private readonly paths: RemotePaths,
  ) {}

  async download(path: string, listed: RemoteAttributes, sink: DownloadSink, fromOffset: number): Promise<number> {
    const { pool, paths } = this;
    let [start, closesEarly] = [0, false];
    try {
      const { reply, data, after } = await pool.run((line) =>
        line.transfer({
          command: `RETR ${path}`,
          action: `read ${path}`,
          offset: fromOffset,
          after: sizeAndTimeOf(path),
          isFollowed: pool.hasWaitingTurns,
          move(from, { offset }) {
            start = offset;
            // vsftpd waits for the client's end of TLS, which would cost a round trip. ProFTPD would reset the connection.
            closesEarly =
              line.queuesBehindTransfers &&
              (listed.size ?? Infinity) <= CLOSES_EARLY_BYTES &&
              !needsLateClose.has(pool.address);
            if (closesEarly) from.closeEarly();
            return from.read(skipping(fromOffset - offset, sink));
          },
        }),
      );
      if (isDone(reply))
        return this.checked(
          path,
          listed,
          start + data.length,
          await paths.attributesFrom(path, after).catch(ignoreFileRefused),
        );
      if (!(await paths.stat(path).catch((error: unknown) => ignoreFileRefused(error) ?? true)))
        throw new QuaysideError('FileNotSteady', `${readablePath(path)} was removed before it could be read.`);
      // Windows locks a file while it is written.
      if (reply.code === 450 || /being used|in use|locked/i.test(reply.message.replace(path, '')))
        throw notSteady(path, `is busy: ${quote(reply)}`);
      throw refusal(`read ${path}`, reply);
    } catch (error) {
      if (closesEarly && isFailure(error, 'NetworkError')) needsLateClose.add(pool.address);
      throw error;
    }
  }

  async upload(path: string, content: Buffer | AsyncIterable<Buffer>): Promise<void> {
    const { pool } = this;
    const { reply, data, after } = await pool.run((line) =>
      line.transfer({
        command: `STOR ${path}`,
        action: `write ${path}`,
        after: [`SIZE ${path}`],
        isFollowed: pool.hasWaitingTurns,
        move: (to, { started }) => started.then(() => to.write(content)),
      }),
    );
    if (!isDone(reply)) throw refusal(`create ${path}`, reply);
    // The partner may have taken the file already. Windows shows a name with a colon as empty, which the caller explains.
    const size = sizeIn(after[0]!) ?? data.length;
    if (size < data.length && !(size === 0 && path.includes(':'))) throw this.cutShort(path, size, data.length);
  }

  /** `now` is undefined if the file is gone, as it is in a mailbox that serves each file once. */
  private checked(path: string, listed: RemoteAttributes, length: number, now: RemoteAttributes | undefined): number {
    const differ = (a?: number, b?: number): boolean => a !== undefined && b !== undefined && a !== b;
    // A listing may say 0 of a file with content.
    const size = listed.size || now?.size || undefined;
    if (differ(size, now?.size) || differ(listed.modifiedMs, now?.modifiedMs) || length > (size ?? length))
      throw notSteady(path, 'changed while it was read');
    if (size !== undefined && length < size) throw this.cutShort(path, length, size);
    return length;
  }

  private cutShort(path: string, length: number, size: number): QuaysideError {
    const message = `A data connection to ${this.pool.address} ended after ${length} of the ${size} bytes of ${readablePath(path)}.`;
    return new QuaysideError('NetworkError', message);
  }
}
