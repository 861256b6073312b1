import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { startMinioBucket } from '#dist/test/support/s3-servers.js';
import { startStoreProxy } from '#dist/test/support/store-proxy.js';

/** MinIO behind a proxy, which notes each request and lets a test answer some as another store would. */
export async function startWatchedBucket() {
  const server = await startMinioBucket();
  const proxy = await startStoreProxy(server.connection.endpoint);
  let rules = [];
  const bucket = {
    ...server,
    connection: { ...server.connection, endpoint: proxy.endpoint },
    /** Each as `METHOD key?query`. */
    requests: [],
    /** `act` takes the requests that match, `times` of them. The returned rule counts how often it `fired`. */
    on(pattern, act, times = 1) {
      rules.push({ pattern, act, times, fired: 0 });
      return rules.at(-1);
    },
    reset() {
      [rules, bucket.requests] = [[], []];
    },
    count: (pattern) => bucket.requests.filter((line) => pattern.test(line)).length,
    /** Lets the server do what was asked, and keeps its answer from the client. */
    async swallow(incoming) {
      const { method, url: path, headers } = incoming;
      const body = await buffer(incoming);
      await new Promise((resolve) =>
        request(server.connection.endpoint, { method, path, headers, agent: false }, (answer) =>
          answer.resume().on('end', resolve),
        ).end(body),
      );
    },
    async contents(prefix) {
      const read = async (path) => [path.slice(prefix.length), String(await server.read(path))];
      return Object.fromEntries(await Promise.all((await server.paths(prefix)).map(read)));
    },
    stop() {
      proxy.stop();
      return server.stop();
    },
  };
  proxy.handle = (incoming, reply, forward) => {
    const line = `${incoming.method} ${decodeURIComponent(incoming.url).replace(/^\/[^/?]*\/?/, '')}`;
    bucket.requests.push(line);
    const rule = rules.find(({ pattern, fired, times }) => fired < times && pattern.test(line));
    if (!rule) return forward();
    rule.fired++;
    return rule.act({ incoming, reply, forward });
  };
  return bucket;
}

/** A reply to a listing, for keys that MinIO cannot hold. */
export function listingOf(keys, token) {
  const contents = keys.map((key) => `<Contents><Key>${encodeURIComponent(key)}</Key><Size>1</Size></Contents>`);
  const more = token ? `<IsTruncated>true</IsTruncated><NextContinuationToken>${token}</NextContinuationToken>` : '';
  return `<ListBucketResult><EncodingType>url</EncodingType>${more}${contents.join('')}</ListBucketResult>`;
}
