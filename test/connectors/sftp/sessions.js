import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openSession } from '#dist/connectors/sftp/open-session.js';
import { connectionSchema } from '#dist/connectors/sftp/schema.js';
import { memoryPins } from '#dist/test/support/sftp-server.js';

export const connect = (server, settings = {}, options = {}) =>
  openSession(connectionSchema.parse({ ...server.connection, ...settings }), { pins: memoryPins(), ...options });

/** Call it in a `describe`. What is passed to the result is closed or stopped after each test, last first. */
export function cleanUpAfterEach() {
  const opened = [];
  afterEach(async () => {
    for (const thing of opened.splice(0).reverse()) await (thing.stop ?? thing.close).call(thing);
  });
  return async (opening) => {
    const thing = await opening;
    opened.push(thing);
    return thing;
  };
}

/** Puts random bytes on the server, and returns them. */
export function put(server, name, size) {
  const content = randomBytes(size);
  writeFileSync(join(server.folder, name), content);
  return content;
}

export const putMany = (server, count, size) =>
  new Map(Array.from({ length: count }, (_, index) => [`file-${index}`, put(server, `file-${index}`, size + index)]));
