import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { buffer as collect } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { isFailure, QuaysideError } from '../../domain/failures.js';
import { PartnerWatch } from '../../platform/partner-watch.js';
import { isRefusal, s3CodeOf } from '../../platform/store/minio-client.js';
import { PART_BYTES } from '../../platform/store/multipart.js';
import type { PlaceSession, RemoteAttributes, SessionOptions } from '../contracts/place.js';
import { hasKeys, listFolder, listInRanges } from './listing.js';
import { isOwnBucket, isReserved, OWN_FOLDERS } from './own-bucket.js';
import { ObjectReader } from './read-object.js';
import { hasCode, regionNamedBy, Requests } from './requests.js';
import { endpointOf, type Bucket } from './schema.js';
import { ObjectWriter } from './write-object.js';

const USUAL = { requests: 64, rangesAhead: 6 };
const AFTER_STALL = { requests: 4, rangesAhead: 0 };
const FOLDER: RemoteAttributes = { kind: 'directory', size: undefined, modifiedMs: undefined };

type Options = SessionOptions & { partBytes?: number };

/** S3 has no login. One request stands in for it, so that a wrong key, bucket or region is found once, and first. */
export async function openSession(settings: Bucket, options: Options, region = settings.region): Promise<PlaceSession> {
  const requests = new Requests(settings, region ?? 'us-east-1', options);
  let namedRegion: string | undefined;
  try {
    const isOwn = await PartnerWatch.of(requests.address).watch(requests.signal, async () => {
      try {
        // A key that may only write, or only list its own folder, is denied this, and is still a good key.
        await hasKeys(requests, '.quayside-login/', { once: true }).catch((error: unknown) => {
          if (!hasCode(error, 'AccessDenied')) throw error;
        });
        return await isOwnBucket(requests, options.store);
      } catch (error) {
        namedRegion = regionNamedBy(error);
        const failure = requests.explain(error, 'answer');
        if (!isFailure(failure, 'FileRefused')) throw failure;
        if (!s3CodeOf(error)) throw requests.notS3Refusal();
        throw new QuaysideError('Unsupported', `${(failure as Error).message} Check endpoint and bucket.`);
      }
    });
    return sessionOn(requests, isOwn, options);
  } catch (error) {
    requests.close();
    if (namedRegion && !region) return openSession(settings, options, namedRegion);
    throw error;
  }
}

function sessionOn(requests: Requests, isOwn: boolean, { afterStall, partBytes = PART_BYTES }: Options): PlaceSession {
  const limits = afterStall ? AFTER_STALL : USUAL;
  const inTurn = pLimit(limits.requests);
  const reader = new ObjectReader(requests, inTurn, limits.rangesAhead);
  const writer = new ObjectWriter(requests, partBytes);

  /** Paths start at the top of the bucket, with or without a slash. */
  function keyOf(path: string, refusal: 'FileRefused' | 'BadConfiguration' = 'FileRefused'): string {
    const key = posix.join('/', path).replace(/^\/|\/$/g, '');
    if (!isOwn || !isReserved(key)) return key;
    const advice = `Use another bucket, or a folder other than ${OWN_FOLDERS.join(', ')}`;
    throw new QuaysideError(
      refusal,
      `${requests.address} is Quayside's own bucket, and /${key} holds its own data. ${advice}.`,
    );
  }
  const prefixOf = (directory: string): string => keyOf(directory, 'BadConfiguration').replace(/(?<=.)$/s, '/');

  const run = <T>(action: string, path: string, work: (key: string) => Promise<T>): Promise<T> =>
    inTurn(async () => work(keyOf(path))).catch((error: unknown) =>
      Promise.reject(requests.explain(error, `${action} ${path}`)),
    );

  const isFolder = (key: string): Promise<boolean> =>
    hasKeys(requests, `${key}/`).catch((error: unknown) => (isRefusal(error) ? false : Promise.reject(error)));

  return {
    async list(directory, knownNames) {
      const prefix = prefixOf(directory);
      const entries = await listFolder(requests, prefix, knownNames).catch((error: unknown) =>
        Promise.reject(requests.explain(error, `list ${directory}`)),
      );
      return entries ?? (prefix ? undefined : []);
    },
    async *listTree(directory, unwantedFolderOf, knownNames) {
      const prefix = prefixOf(directory);
      // The top is there even if the bucket is empty.
      if (!prefix) yield [{ name: '', ...FOLDER }];
      try {
        yield* listInRanges(requests, prefix, { unwantedFolderOf }, knownNames);
      } catch (error) {
        throw requests.explain(error, `list ${directory}`);
      }
    },
    stat: (path) =>
      run('look at', path, async (key) =>
        key ? ((await writer.stat(key)) ?? ((await isFolder(key)) ? FOLDER : undefined)) : FOLDER,
      ),
    download: async (path, listed, sink, fromOffset = 0) => reader.read(keyOf(path), listed, sink, fromOffset),
    /** Only done-files come this way. Whatever may be large goes through `create`, which knows its size. */
    upload: (path, content) =>
      run('write', path, async (key) => {
        const body = Buffer.isBuffer(content) ? content : await collect(content);
        await writer.create(key, {
          size: body.length,
          content: (start, end) => Readable.from([body.subarray(start, end)]),
          overwrite: true,
        });
      }),
    remove: (path) =>
      run('delete', path, async (key) => void (await requests.send({ method: 'DELETE', key })).resume()),
    rename: (from) => Promise.reject(new QuaysideError('FileRefused', `A bucket cannot rename ${from}.`)),
    conditional: {
      isKnownCreateOnly: /\.amazonaws\.com(\.cn)?$/.test(new URL(endpointOf(requests.settings)).hostname),
      create: (path, file) => run('write', path, (key) => writer.create(key, file)),
      abandon: (path, upload) => run('abort the upload of', path, (key) => writer.abandon(key, upload)),
      copy: (from, listed, to) => run('write', to, (key) => writer.copy(keyOf(from), listed, key)),
      remove: (path, listed) => run('delete', path, (key) => writer.removeIfSame(key, listed)),
    },
    dropsEmptyFolders: async () => true,
    realPath: async (path) => posix.join('/', path),
    makeDirectories: async () => {},
    expect() {},
    close: async () => requests.close(),
  };
}
