import { connect, type Socket } from 'node:net';

const READ_BYTES = 256 * 1024;
const RING_BYTES = 4 * READ_BYTES;

/**
 * A socket whose `data` events are views of one ring of memory, where Node would allocate for each 64 KiB. A view stays
 * valid until at least 256 KiB more have arrived. That is ample for ssh2, which holds on to one unfinished packet or one key
 * exchange at most. Whoever takes a channel's data from it must copy at once.
 */
export function connectRingSocket(host: string, port: number): Socket {
  const ring = Buffer.allocUnsafeSlow(RING_BYTES);
  let at = 0;
  const socket: Socket = connect({
    host,
    port,
    noDelay: true,
    autoSelectFamily: true,
    onread: {
      buffer: () => ring.subarray(at, at + READ_BYTES),
      callback(length) {
        const data = ring.subarray(at, at + length);
        at = at + length + READ_BYTES > RING_BYTES ? 0 : at + length;
        // ssh2 pauses the socket until it listens, but a pause during the connect does not stop these reads.
        if (socket.isPaused()) socket.push(Buffer.from(data));
        else socket.emit('data', data);
        return true;
      },
    },
  });
  return socket;
}
