import { readFileSync } from 'node:fs';
import { hostname, homedir, tmpdir, userInfo } from 'node:os';
import { fileURLToPath } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
export const FIXTURES = fileURLToPath(new URL('../fixtures/', import.meta.url));

/** What the stored buckets were sealed with. It protects nothing but these tests' made-up passwords. */
export const FIXTURE_ENV = { QUAYSIDE_SECRET_KEY: Buffer.alloc(32, 'fixture').toString('base64') };

/** For a recorder: the version on its command line, or else this release's. */
export const versionToRecord = () => process.argv[2] ?? JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8')).version;

const COMPRESS_FROM_BYTES = 20_000;

/** Throws if the text still has a path of this machine, or its name. */
export function withoutThisMachine(text, stack) {
  const cleaned = text
    .replaceAll(stack.folder, '')
    .replaceAll(`@${hostname()}`, '@host')
    .replaceAll(`user:${userInfo().username}`, 'user:recorder');
  // A short name also occurs by chance inside Base64.
  const hasName = cleaned.split(/[^\w+/.-]/).includes(hostname());
  if (hasName || [ROOT, `${tmpdir()}/`, `${homedir()}/`].some((path) => cleaned.includes(path)))
    throw new Error(`A recording must not name this machine or its paths: ${cleaned.slice(0, 2_000)}`);
  return cleaned;
}

/** The JSON of `fields` and of the bucket's `objects`, with one object on each line. */
export async function dumpBucket(stack, fields) {
  const { store, vault } = stack.services;
  const sealed = JSON.stringify(await vault.list(''));
  if (withoutThisMachine(sealed, stack) !== sealed) throw new Error('A sealed document names this machine.');
  const lines = [];
  for (const key of await stack.keys()) {
    const [stored, { metadata }] = [await store.get(key), await store.stat(key)];
    const isText = Buffer.from(String(stored)).equals(stored);
    const bytes = isText ? Buffer.from(withoutThisMachine(String(stored), stack)) : stored;
    const content = isText ? { text: String(bytes) } : { base64: bytes.toString('base64') };
    lines.push(
      JSON.stringify({
        key,
        metadata: JSON.parse(withoutThisMachine(JSON.stringify(metadata), stack)),
        ...(bytes.length < COMPRESS_FROM_BYTES ? content : { gzip: gzipSync(bytes).toString('base64') }),
      }),
    );
  }
  return `${withoutThisMachine(JSON.stringify(fields), stack).slice(0, -1)},"objects":[\n${lines.join(',\n')}\n]}\n`;
}

export function putObjects(store, objects) {
  const contentOf = ({ text, base64, gzip }) =>
    text ?? (gzip ? gunzipSync(Buffer.from(gzip, 'base64')) : Buffer.from(base64, 'base64'));
  return Promise.all(objects.map((object) => store.put(object.key, contentOf(object), object.metadata)));
}
