import assert from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { decrypt, generateKey, readMessage, readPrivateKey } from 'openpgp';
import { stringify } from 'yaml';
import { QuaysideError } from '#dist/domain/failures.js';
import { declareFirehose, removeFirehose } from '#dist/jobs/firehose/configure.js';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { announceUnannounced, followForwarded, forwardVersion } from '#dist/jobs/firehose/forwarding.js';
import { ledgerOf } from '#dist/jobs/firehose/ledger-journal.js';
import { resendFile, retryFirehose, whyStranded } from '#dist/jobs/firehose/operate.js';
import { sealDocuments } from '#dist/jobs/firehose/seal/seal-documents.js';
import { openVersion } from '#dist/jobs/history/find-versions.js';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { SourceJournal } from '#dist/jobs/history/source-journal.js';
import { unmatchedRules } from '#dist/jobs/sources/forward-rules.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { readStatus } from '#dist/jobs/status/read-status.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, pathsIn } from '#dist/test/support/firehose-api.js';
import { startMinioBucket } from '#dist/test/support/s3-servers.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { wholeVersionTests } from '../feed/whole-versions.js';
import { putFiles, TestSource } from './helpers.js';

const YEAR_MS = 365 * 86_400_000;

describe('sending files onward', () => {
  let stack, partner, services;
  before(async () => {
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startFaultServer()]);
    services = stack.services;
    await stack.serve('worker');
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  /** It delivers to the partner's folder of its name. */
  async function firehose(name, file = {}, sftp = {}) {
    const declaration = { sftp: { ...partner.connection, ...sftp }, file: { path: `${name}/list.csv`, ...file } };
    await declareFirehose(services, { name, declaration });
    return join(partner.folder, name);
  }

  async function inbox(name, settings, place = {}) {
    const [source, directory] = [new TestSource(stack, name), scratchFolder('inbox')];
    const configure = (more) => source.configure({ folder: { directory, recursive: true, ...place }, ...more });
    await configure(settings);
    const follow = async (id) =>
      followForwarded(services, await getSource(services.vault, name), id, new AbortController().signal);
    /** Resolves to the run's summary, with what stopped a delivery. */
    async function pull(files = {}, ageSeconds) {
      putFiles(directory, files, ageSeconds);
      const summary = await source.pull();
      const failures = await Promise.all(Object.keys(summary.forwarded ?? {}).map(follow));
      return { ...summary, failure: failures.find(Boolean) };
    }
    return { directory, configure, follow, pull };
  }

  const problemsOf = async (subject) =>
    (await readStatus(services)).problems.filter((one) => one.subject === subject).map(({ kind }) => kind);

  describe('forward', () => {
    it('sends each new or changed file once, to each firehose that a rule names', async () => {
      const [books, copies] = await Promise.all([firehose('books', { done_file: '.ok' }), firehose('copies')]);
      const source = await inbox('invoices', {});
      await source.pull({ 'before.pdf': 'old' });
      const forward = [
        { match: '*.pdf', firehose: 'books' },
        { match: 'may/*', firehose: 'books' },
        { match: 'may/*', firehose: 'copies' },
        { match: '*.xml', firehose: 'copies' },
      ];
      await source.configure({ forward });
      const first = await source.pull({ 'may/{seq} é.pdf': 'one', 'empty.pdf': '', 'note.txt': 'no' });
      assert.deepEqual(first.forwarded, { books: 2, copies: 1 });
      assert.deepEqual(first.unmatchedRules, ['*.xml to copies']);

      // A new time, and a feed that takes known files over, make no arrival.
      await source.configure({ forward, feed: { match: 'before.pdf', format: 'csv' } });
      const second = await source.pull({ 'may/{seq} é.pdf': 'two', 'empty.pdf': '', 'before.pdf': 'old' }, 1_800);
      assert.deepEqual(second.forwarded, { books: 1, copies: 1 });
      assert.deepEqual(filesIn(copies), { 'may/{seq} é.pdf': 'one', 'may/{seq} é-1.pdf': 'two' });
      assert.deepEqual(
        new Set(pathsIn(books)),
        new Set(['empty.pdf', 'may/{seq} é.pdf', 'may/{seq} é-1.pdf'].flatMap((path) => [path, `${path}.ok`])),
      );

      await assert.rejects(forwardVersion(services, 'invoices/note.txt', {}), /No rule .* matches "note.txt"/);
      await forwardVersion(services, 'invoices/before.pdf', {});
      await source.follow('books');
      assert.equal(filesIn(books)['before.pdf'], 'old');
    });

    it('leaves on the server a file that nothing matches, sends it once a rule does, and asks which one to resend', async () => {
      const folder = await firehose('months');
      const source = await inbox(
        'mistyped',
        { forward: [{ match: '*.pfd', firehose: 'months' }] },
        { after: 'delete' },
      );
      const { unmatchedFiles } = await source.pull({ 'may/42.pdf': 'may', 'jun/42.pdf': 'jun' });
      assert.deepEqual(unmatchedFiles.paths.sort(), ['jun/42.pdf', 'may/42.pdf']);
      await source.configure({ forward: [{ match: '*.pdf', firehose: 'months' }] });
      await source.pull();
      assert.deepEqual(
        [filesIn(folder), pathsIn(source.directory)],
        [{ 'jun/42.pdf': 'jun', 'may/42.pdf': 'may' }, []],
      );
      assert.deepEqual(unmatchedRules({ forward: [{ firehose: 'months' }] }, []), []);
      await assert.rejects(
        resendFile(services, 'months', '42.pdf'),
        /2 files named "42.pdf".*months\/may\/42.pdf \(number \d\)/,
      );
    });

    it('leaves a file that may still be growing, and the commands say what they do', async () => {
      const folder = await firehose('scans');
      const source = await inbox('scanner', { forward: [{ firehose: 'scans' }, { match: '*.x', firehose: 'scans' }] });
      putFiles(source.directory, { 'whole.pdf': 'whole' });
      putFiles(source.directory, { 'growing.pdf': 'ha' }, 60);
      const [check, run] = await Promise.all([stack.output(['check', 'scanner']), stack.output(['run', 'scanner'])]);
      assert.match(check, /growing\.pdf .* scans +wait\n[^]*Rules of `forward` that no file matches: \*\.x to scans/);
      assert.match(run, /1 left for a later run until unchanged for 5 minutes; 1 forwarded to scans; no file .*\*\.x/);
      assert.deepEqual(filesIn(folder), { 'whole.pdf': 'whole' });
      await source.pull({ 'growing.pdf': 'half and half' }, 301);
      assert.deepEqual(filesIn(folder), { 'growing.pdf': 'half and half', 'whole.pdf': 'whole' });
    });

    it('compresses and encrypts small and large files', async () => {
      const keys = await generateKey({ userIDs: [{ name: 'partner' }] });
      const folder = await firehose('packed', { gzip: true, pgp: { public_key: keys.publicKey } });
      const files = { 'large.bin': randomBytes(1_500_000), 'small.bin': randomBytes(10) };
      await (await inbox('packing', { forward: [{ firehose: 'packed' }] })).pull(files);
      const decryptionKeys = await readPrivateKey({ armoredKey: keys.privateKey });
      for (const [name, content] of Object.entries(files)) {
        const message = await readMessage({ binaryMessage: readFileSync(join(folder, `${name}.gz.pgp`)) });
        assert.ok(gunzipSync((await decrypt({ message, decryptionKeys, format: 'binary' })).data).equals(content));
      }
    });

    it('keeps deleted files, in order, through a parked firehose and retention, and for a resend', async () => {
      const folder = await firehose('vault', {}, { password: 'wrong' });
      const settings = { forward: [{ firehose: 'vault' }], retention: '1h' };
      const source = await inbox('emptied', settings, { after: 'delete' });
      const versions = [randomBytes(9_000_000), Buffer.from('small'), randomBytes(1_100_000)];
      for (const content of versions)
        assert.equal((await source.pull({ 'a.bin': content })).failure.type, 'AuthenticationFailed');
      assert.deepEqual([pathsIn(source.directory), await problemsOf('vault')], [[], ['firehose_parked']]);
      assert.match(
        await whyStranded(services, await findFirehose(services.vault, 'vault')),
        /is parked, and holds \d files?.*firehose retry vault/,
      );
      const expire = async () =>
        expireVersions(services.store, await getSource(services.vault, 'emptied'), Date.now() + YEAR_MS);
      assert.ok((await expire()) > 0);

      await firehose('vault');
      await retryFirehose(services, 'vault');
      await source.follow('vault');
      await expire();
      await resendFile(services, 'vault', 'a.bin');
      await source.follow('vault');
      const delivered = ['a.bin', 'a-1.bin', 'a-2.bin', 'a-resent.bin'].map((name) => readFileSync(join(folder, name)));
      assert.deepEqual(
        delivered.map((content) => hash('sha256', content)),
        [...versions, versions[0]].map((content) => hash('sha256', content)),
      );
    });

    it('delivers a large file to a bucket', async () => {
      const bucket = await startMinioBucket();
      try {
        const declaration = { s3: bucket.connection, file: { path: 'in/list.csv' } };
        await declareFirehose(services, { name: 'lake', declaration });
        const content = randomBytes(20_000_000);
        await (await inbox('uploading', { forward: [{ firehose: 'lake' }] })).pull({ 'may/a.bin': content });
        assert.ok((await bucket.read('in/may/a.bin')).equals(content));
      } finally {
        await bucket.stop();
      }
    });

    it('never puts a refused or resent version over a later one', async () => {
      const folder = await firehose('latest', { on_conflict: 'overwrite' });
      const source = await inbox('replacing', { forward: [{ firehose: 'latest' }] });
      mkdirSync(join(folder, 'a.pdf/in-the-way'), { recursive: true });
      assert.equal((await source.pull({ 'a.pdf': 'first' })).failure.type, 'FileRefused');
      rmSync(join(folder, 'a.pdf'), { recursive: true });
      await source.pull({ 'a.pdf': 'second' });
      await retryFirehose(services, 'latest');
      await source.follow('latest');
      assert.deepEqual(filesIn(folder), { 'a.pdf': 'second', 'a-1.pdf': 'first' });
      await source.pull({ 'a.pdf': 'the third' });
      await resendFile(services, 'latest', '2');
      await source.follow('latest');
      assert.deepEqual(filesIn(folder), { 'a.pdf': 'the third', 'a-1.pdf': 'first', 'a-resent.pdf': 'second' });
    });

    it('sets aside a name that could lead out of the folder, and delivers the others', async () => {
      const folder = await firehose('names');
      const source = await inbox('naming', { forward: [{ firehose: 'names' }] });
      const { failure } = await source.pull({ 'a\\..\\..\\b.pdf': 'x', 'tab\t.pdf': 'x', 'good.pdf': 'good' });
      assert.match(failure.message, /holds back 2 files.*cannot be forwarded/);
      const [, feed, at] = /quayside get (\S+) --stage raw --at (\S+)`/.exec(failure.message);
      assert.equal(await text((await openVersion(services.store, feed, 'raw', at)).body), 'x');
      await retryFirehose(services, 'names');
      assert.match((await source.follow('names')).message, /holds back 2 files/);
      assert.deepEqual([pathsIn(folder), await problemsOf('names')], [['good.pdf'], ['files_held']]);
    });

    it('keeps the files for a firehose that is gone, as a problem, and gives them to its successor', async () => {
      await firehose('former');
      const source = await inbox('orphan', { forward: [{ firehose: 'former' }] });
      await removeFirehose(services, 'former');
      assert.equal((await source.pull({ 'a.pdf': 'a' })).failure.type, 'NotFound');
      assert.deepEqual(await problemsOf('orphan'), ['forward_failed']);
      const folder = await firehose('successor');
      await source.configure({ forward: [{ firehose: 'successor' }] });
      await source.pull({ 'b.pdf': 'b' });
      assert.deepEqual([filesIn(folder), await problemsOf('orphan')], [{ 'a.pdf': 'a', 'b.pdf': 'b' }, []]);
    });

    it('takes a file once, whichever write to the bucket is the last before a crash', async () => {
      await firehose('crashes');
      await inbox('crashing', { forward: [{ firehose: 'crashes' }] });
      const [source, target] = [
        await getSource(services.vault, 'crashing'),
        await findFirehose(services.vault, 'crashes'),
      ];
      // No worker is woken, so only this test takes the files.
      const temporal = { workflow: { signalWithStart: async () => {} } };

      /** As a new process does it, with nothing cached. Resolves to whether it got to the end. */
      async function arrive(name, writes) {
        const store = services.store.with({});
        for (const method of ['put', 'create', 'putStream', 'remove']) {
          const write = store[method].bind(store);
          store[method] = (...args) =>
            args[0].length === 0 || writes-- > 0
              ? write(...args)
              : Promise.reject(new QuaysideError('StoreUnavailable', 'Killed.'));
        }
        const content = Buffer.from(name);
        const file = { feed: `crashing/${name}`, name, size: content.length, sha256: hash('sha256', content), content };
        try {
          const history = await RawHistory.open(store, source);
          if (!history.lastRecorded(file.feed, name)) await history.record(file);
          await announceUnannounced({ ...services, store, temporal }, 'crashing');
          const { notes } = await sealDocuments({ ...services, store, temporal }, target, () => {});
          await store.remove(notes);
          return true;
        } catch (error) {
          assert.equal(error.message, 'Killed.');
          return false;
        }
      }

      const names = [];
      for (let isWhole = false; !isWhole;) {
        const name = `${names.length}.pdf`;
        isWhole = await arrive(name, names.length);
        await arrive(name, Infinity);
        names.push(name);
      }
      assert.ok(names.length > 8, `Only ${names.length} writes were cut.`);
      const { outbox } = await ledgerOf(services.store, 'crashes').refresh();
      assert.deepEqual(
        [...outbox.values()].map(({ name }) => name.tag + name.extension),
        names,
      );
      const journal = new SourceJournal(services.store, 'crashing');
      await journal.refresh();
      assert.deepEqual(journal.forwards.get('crashes').waiting, []);
    });

    it('is refused by apply for an unknown firehose, and for a circle', async () => {
      const [one, two, three] = ['one', 'two', 'three'].map((name) => scratchFolder(name));
      const from = (directory, firehose, match, more) => ({
        folder: { directory, ...more },
        forward: [{ match, firehose }],
      });
      const to = (directory, path = 'x.csv', file = {}) => ({ folder: { directory }, file: { path, ...file } });
      const config = {
        sources: {
          lost: from(scratchFolder('lost'), 'nowhere'),
          ping: from(one, 'to_two', 'A_{date:YYYYMMDD}.{csv,txt}'),
          pong: from(two, 'below_one'),
          zipped: from(three, 'to_three', '*.csv'),
        },
        firehoses: { to_two: to(two), below_one: to(one, 'back/x.csv'), to_three: to(three, 'x.csv', { gzip: true }) },
      };
      config.sources.ping.folder.recursive = true;
      putFiles(stack.folder, { 'refused.yaml': stringify(config) });
      const { status, stderr } = await stack.run(['apply', 'refused.yaml']);
      assert.equal(status, 2);
      assert.match(stderr, /lost: forward: there is no firehose/);
      assert.match(stderr, /circle: ping to to_two to pong to below_one to ping\./);
      assert.doesNotMatch(stderr, /zipped/);
    });
  });

  describe('records: all', () => wholeVersionTests(() => ({ stack, firehose, problemsOf })));
});
