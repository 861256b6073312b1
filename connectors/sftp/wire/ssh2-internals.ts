import type { Client, ClientChannel } from 'ssh2';

// Every use of ssh2's private fields is here. test/connectors/sftp/ssh2-internals.test.js fails if an upgrade changes them.
interface ClientInternals {
  _remoteVer: string;
  _protocol: { channelWindowAdjust(channel: number, bytes: number): void };
}

const EXTRA_WINDOW_BYTES = 62 * 1024 * 1024;

/** What the server calls itself, such as `OpenSSH_9.6`. */
export const softwareOf = (client: Client): string => (client as unknown as ClientInternals)._remoteVer;

/**
 * ssh2 lets the server send only 2 MiB per channel and round trip. It renews only what was consumed, so extra credit
 * that we grant here lasts. The channel must never be paused: the size of our requests limits the memory instead.
 */
export function widenWindow(client: Client, channel: ClientChannel): void {
  const { id } = channel.outgoing as { id: number };
  (client as unknown as ClientInternals)._protocol.channelWindowAdjust(id, EXTRA_WINDOW_BYTES);
}
