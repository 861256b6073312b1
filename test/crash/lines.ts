import { LOOPBACK } from '../../worker/local/ports.js';
import { STRIKE_WITHIN_MS } from '../support/chaos.js';
import { CutProxy, type LineFault } from '../support/cut-proxy.js';
import { FTP_SERVERS } from '../support/ftp-servers.js';
import { startMinioBucket } from '../support/s3-servers.js';
import { until } from '../support/wait.js';

// Partners' servers behind a line that can be broken. `connection` leads through the line.

export async function startFtpsLine() {
  const [server, line] = [await FTP_SERVERS.ProFTPD.start(), new CutProxy()];
  const { host, ports } = server.front;
  await Promise.all([server.port, ...ports].map((port) => line.relay(port, host)));
  const stop = () => Promise.all([line.stop(), server.stop()]);
  return { server, line, connection: { ...server.connection, host }, stop };
}

export async function startBucketLine() {
  const [server, line] = [await startMinioBucket(), new CutProxy()];
  const endpoint = `http://${LOOPBACK}:${await line.relay(server.port)}`;
  const stop = () => Promise.all([line.stop(), server.stop()]);
  return { server, line, connection: { ...server.connection, endpoint }, stop };
}

/** `sessionBytes` is about what one session sends each way, so a cut can fall on any of its steps. */
export function lineFaults(line: CutProxy, random: () => number, sessionBytes: number) {
  async function strike(kind: LineFault['kind'], direction: LineFault['direction']): Promise<void> {
    const firedBefore = line.fired;
    line.arm({ kind, direction, afterBytes: Math.floor(random() * sessionBytes) });
    await until(`the ${kind} has struck`, () => line.fired > firedBefore, STRIKE_WITHIN_MS);
  }
  return {
    faultsOf: () => ({ 'cut a request': () => strike('cut', 'up'), 'cut a reply': () => strike('cut', 'down') }),
    catchDelivery: () => strike('stall', 'down'),
  };
}
