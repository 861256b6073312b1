import assert from 'node:assert/strict';
import { posix } from 'node:path';

export const KIB = 1024;
export const MIB = 1024 * KIB;

export const remote = (server, name) => posix.join(server.directory, name);

export async function fetchFile(session, path, { listed, fromOffset } = {}) {
  const chunks = [];
  const sink = (batch) => void chunks.push(Buffer.concat(batch));
  const length = await session.download(path, listed ?? (await session.stat(path)), sink, fromOffset);
  const content = Buffer.concat(chunks);
  assert.equal(length, content.length + (fromOffset ?? 0));
  return content;
}

/** Lists a directory and downloads all its files at once, as a pull does. */
export async function fetchAll(session, directory) {
  const files = (await session.list(directory)).filter(({ kind }) => kind === 'file');
  session.expect({ files: files.length, bytes: files.reduce((sum, { size }) => sum + (size ?? 0), 0) });
  const fetchOne = async (listed) => [
    listed.name,
    await fetchFile(session, posix.join(directory, listed.name), { listed }),
  ];
  return new Map(await Promise.all(files.map(fetchOne)));
}

/** A failing `deepEqual` would spend minutes on the difference of two large buffers. */
export const assertSame = (actual, expected) =>
  assert.ok(actual.equals(expected), `${actual.length} bytes differ from the expected ${expected.length}`);

export function assertSameFiles(actual, expected) {
  assert.deepEqual(new Set(actual.keys()), new Set(expected.keys()));
  for (const [name, content] of expected) assertSame(actual.get(name), content);
}
