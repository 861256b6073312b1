import type { OnReadOpts, Socket } from 'node:net';

let shared: Buffer | undefined;

/**
 * Options for an HTTP request or agent, with which its socket reads up to a MiB at a time, where Node would allocate for
 * each 64 KiB. One buffer serves every socket, because Node's HTTP parser copies what it is given at once.
 */
export const LARGE_READS: { onread: OnReadOpts } = {
  onread: {
    buffer: () => (shared ??= Buffer.allocUnsafeSlow(1 << 20)),
    callback(this: Socket, length, buffer) {
      this.emit('data', buffer.subarray(0, length));
      return true;
    },
  },
};
