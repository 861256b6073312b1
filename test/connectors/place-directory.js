import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { remote } from './files.js';

export const MODIFIED_MS = 1_700_000_000_000;

/** Each of these means something to a shell, a URL, XML, a glob or an FTP listing. */
export const ODD_NAMES = [
  'two  spaces.csv',
  ' leading space',
  'trailing space ',
  '-rf',
  'prix été €.csv',
  'de\u0301compose\u0301.csv',
  '価格表 📦.csv',
  '100% a+b %20 #1?.csv',
  `it's "quoted" & <tagged>`,
  '[a]*{b}.csv',
  '$(id);`id`|~',
  'a -> b',
  'type=file;size=1; x',
  'back\\slash',
  'colon 10:00',
  'tab\there',
  'line\r\nDELE x',
  'x'.repeat(200),
];

/** A new directory on the server, and the way to its files that does not go through the connector. */
export async function newDirectory(server, name) {
  const directory = remote(server, name);
  if (!server.folder) {
    await server.write(`${name}/`, '');
    return {
      directory,
      write: (path, content) => server.write(`${name}/${path}`, content),
      read: (path) => server.read(`${name}/${path}`),
      names: async () =>
        (await server.paths(`${name}/`))
          .filter((path) => path.startsWith(`${name}/`))
          .map((path) => path.slice(name.length + 1)),
    };
  }
  const folder = join(server.folder, name);
  // A timer may fire up to a millisecond early.
  const untilSeen = () => server.cacheMs && sleep(server.cacheMs + 2);
  mkdirSync(folder);
  await untilSeen();
  return {
    directory,
    write(path, content, modifiedMs = MODIFIED_MS) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
      utimesSync(join(folder, path), modifiedMs / 1000, modifiedMs / 1000);
      return untilSeen();
    },
    read: (path) => readFileSync(join(folder, path)),
    names: () => pathsIn(folder),
  };
}

export async function put(here, name, size) {
  const content = randomBytes(size);
  await here.write(name, content);
  return content;
}
