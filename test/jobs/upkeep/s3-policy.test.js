import assert from 'node:assert/strict';
import { createCipheriv, hash, pbkdf2Sync, randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { MAIN_QUEUE } from '#dist/domain/task-queues.js';
import { createMinioClient } from '#dist/platform/store/minio-client.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles } from '../pull/helpers.js';

const { signV4 } = createRequire(import.meta.url)('minio/dist/main/signing.js');

const manual = readFileSync(new URL('../../../docs/operations.md', import.meta.url), 'utf8');
const POLICY = JSON.parse(/```json\n([^`]*"Statement"[^`]*)```/.exec(manual)[1]);

/** A call of MinIO's administration API, which minio-js lacks. */
async function administer({ endpoint, accessKey, secretKey, region }, call, body = '') {
  const [url, now, digest] = [new URL(`/minio/admin/v3/${call}`, endpoint), new Date(), hash('sha256', body)];
  const headers = { 'x-amz-date': now.toISOString().replace(/[-:]|\.\d+/g, ''), 'x-amz-content-sha256': digest };
  const request = { method: 'PUT', path: url.pathname + url.search, headers: { host: url.host, ...headers } };
  const authorization = signV4(request, accessKey, secretKey, region, now, digest);
  const reply = await fetch(url, { method: 'PUT', headers: { ...headers, authorization }, body });
  assert.equal(reply.status, 200, await reply.text());
}

/** That API takes a new user's password encrypted with the administrator's: PBKDF2, and one final AES-GCM fragment. */
function encryptedFor({ secretKey }, text) {
  const [salt, nonce] = [randomBytes(32), randomBytes(8)];
  const key = pbkdf2Sync(secretKey, salt, 8192, 32, 'sha256');
  function seal(number, data, associated) {
    const cipher = createCipheriv('aes-256-gcm', key, Buffer.from([...nonce, number, 0, 0, 0])).setAAD(associated);
    return Buffer.concat([cipher.update(data), cipher.final(), cipher.getAuthTag()]);
  }
  const fragment = seal(1, text, Buffer.from([0x80, ...seal(0, '', Buffer.alloc(0))]));
  return Buffer.concat([salt, Buffer.from([2]), nonce, fragment]);
}

describe("a user that has only the manual's policy", () => {
  let stack, partner;

  /** Resolves to the variables of a new user, who has these actions of the policy on `bucket`. */
  async function userFor(bucket, isAllowed = () => true) {
    const { settings } = stack.services.store;
    const [name, secretKey] = [randomBytes(8).toString('hex'), randomBytes(16).toString('hex')];
    const Statement = POLICY.Statement.map((one) => ({
      ...one,
      Action: one.Action.filter(isAllowed),
      Resource: one.Resource.replace('quayside', bucket),
    }));
    await administer(settings, `add-canned-policy?name=${name}`, JSON.stringify({ ...POLICY, Statement }));
    await administer(
      settings,
      `add-user?accessKey=${name}`,
      encryptedFor(settings, JSON.stringify({ secretKey, status: 'enabled' })),
    );
    await administer(settings, `set-user-or-group-policy?isGroup=false&policyName=${name}&userOrGroup=${name}`);
    return { MINIO_BUCKET: bucket, MINIO_ACCESS_KEY: name, MINIO_SECRET_KEY: secretKey };
  }

  async function newBucket() {
    const [client, bucket] = [createMinioClient(stack.services.store.settings), randomUUID()];
    await client.makeBucket(bucket);
    await client.setBucketVersioning(bucket, { Status: 'Enabled' });
    return bucket;
  }

  before(async () => ([stack, partner] = await Promise.all([Stack.start(), startFaultServer()])));
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('can pull, load, deliver, expire, back up and restore on a versioned bucket, and can reach no other', async () => {
    const bucket = await newBucket();
    const env = await userFor(bucket);
    const up = await stack.serve('up', env);
    const api = new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN);
    const id = await api.create(partner, { path: 'out/changes.csv' });
    const many = Array.from({ length: 30 }, (_, n) => [`in/${n}.txt`, `file ${n}`]);
    putFiles(partner.folder, { 'in/stock.csv': 'sku\nA\n', ...Object.fromEntries(many) });
    const feeds = { stock: { match: 'stock.csv', key: ['sku'], load: { firehose: id } } };
    const sources = { acme: { sftp: { ...partner.connection, directory: 'in' }, retention: '1d', feeds } };
    putFiles(stack.folder, { 'quayside.yaml': JSON.stringify({ sources }) });
    await stack.output(['apply'], env);
    assert.equal(JSON.parse(await stack.output(['run', 'acme', '--json'], env)).versions, 31);
    assert.equal((await api.flush(id)).state, 'delivered');
    assert.match(Object.values(filesIn(join(partner.folder, 'out')))[0], /^A;created$/m);
    const retention = { taskQueue: MAIN_QUEUE, workflowId: randomUUID() };
    assert.equal((await stack.services.temporal.workflow.execute('retention', retention)).failed, 0);
    await stack.output(['status', '--check'], env);

    const folder = join(scratchFolder(), 'backup');
    await stack.output(['backup', folder], await userFor(bucket, (action) => /ListBucket|GetObject/.test(action)));
    const restored = await userFor(await newBucket());
    await stack.output(['restore', folder], restored);
    assert.equal(await stack.output(['get', 'acme/7.txt', '--stage', 'raw'], restored), 'file 7');

    const elsewhere = await stack.run(['history', 'acme/7.txt'], { ...env, MINIO_BUCKET: restored.MINIO_BUCKET });
    assert.match(elsewhere.stderr, /AccessDenied/);
  });

  it('can begin an upload in parts, and abort it', async () => {
    const {
      MINIO_BUCKET: bucket,
      MINIO_ACCESS_KEY: accessKey,
      MINIO_SECRET_KEY: secretKey,
    } = await userFor(await newBucket());
    const client = createMinioClient({ ...stack.services.store.settings, accessKey, secretKey });
    await client.abortMultipartUpload(bucket, 'large', await client.initiateNewMultipartUpload(bucket, 'large', {}));
    assert.deepEqual(
      await createMinioClient(stack.services.store.settings).listIncompleteUploads(bucket, '', true).toArray(),
      [],
    );
  });
});
