import assert from 'node:assert/strict';
import { once } from 'node:events';
import ssh2 from 'ssh2';
import { softwareOf, widenWindow } from '#dist/connectors/sftp/wire/ssh2-internals.js';
import { generateHostKey } from '#dist/test/support/host-key.js';
import { until } from '#dist/test/support/wait.js';
import { MIB } from '../files.js';

describe("ssh2's private fields", () => {
  it("still give the server's name, and a window that stays wide", async () => {
    let sending;
    const server = new ssh2.Server({ hostKeys: [generateHostKey().text], ident: 'Partner_1.0' }, (peer) => {
      peer.on('authentication', (context) => context.accept());
      peer.on('session', (accept) => accept().on('subsystem', (start) => (sending = start())));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const client = new ssh2.Client().connect({ host: '127.0.0.1', port: server.address().port, username: 'any' });
    try {
      await once(client, 'ready');
      assert.equal(softwareOf(client), 'Partner_1.0');
      const channel = await new Promise((resolve) => client.subsys('bytes', (_, opened) => resolve(opened)));
      let received = 0;
      channel.on('data', (data) => (received += data.length));
      widenWindow(client, channel);
      await until('the window is wide', () => sending.outgoing.window === 64 * MIB, 10_000);
      sending.write(Buffer.alloc(16 * MIB));
      await until('all came, and was granted again', () => received === 16 * MIB && sending.outgoing.window > 62 * MIB);
    } finally {
      client.end();
      await once(server.close(), 'close');
    }
  });
});
