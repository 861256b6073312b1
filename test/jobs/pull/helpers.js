import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { failureOf } from '#dist/domain/failures.js';
import { startPull } from '#dist/jobs/pull/pull-workflows.js';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { putSource } from '#dist/jobs/sources/stored-sources.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const QUICK_RETRY = { attempts: 5, base_delay: '10ms', max_delay: '20ms' };

/** Writes files that are an hour old unless told, so that no pull waits to see whether they are steady. */
export function putFiles(folder, files, ageSeconds = 3600) {
  const time = Date.now() / 1000 - ageSeconds;
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
    utimesSync(join(folder, name), time, time);
  }
}

/** An empty directory on a server that shows the whole disk, to stand in for the server. */
export function newOutbox({ connection }) {
  const folder = scratchFolder('outbox');
  return { connection, folder, directory: folder };
}

let sourceCount = 0;

/** A stored source on a running stack, and what a test wants to know of it. */
export class TestSource {
  static async create(stack, server, sftp = {}, settings = {}) {
    const source = new TestSource(stack, `source${sourceCount++}`);
    await source.configure({ sftp: { ...server.connection, directory: server.directory, ...sftp }, ...settings });
    return source;
  }

  constructor(stack, name) {
    Object.assign(this, { stack, name, folder: join(stack.env.INPUTS_DIR, name) });
  }

  configure(settings) {
    return putSource(this.stack.services.vault, {
      name: this.name,
      ...sourceSchema.parse({ retry: QUICK_RETRY, ...settings }),
    });
  }

  /** Resolves to the run's summary, or to its failure's type and message. */
  async pull() {
    const handle = await startPull(this.stack.services.temporal, this.name);
    return handle.result().catch(failureOf);
  }

  localFiles() {
    return existsSync(this.folder) ? pathsIn(this.folder) : [];
  }

  /** The contents of a file's versions, oldest first. */
  async versionsOf(feed) {
    const keys = await this.stack.keys(`raw/${[this.name, feed].filter(Boolean).join('/')}/history/`);
    return Promise.all(keys.map(async (key) => String(await this.stack.services.store.get(key))));
  }

  /** Exactly these files, and nothing partial, are on disk, in `latest` and at the end of their history. */
  async assertHolds(files) {
    assert.deepEqual(new Set(this.localFiles()), new Set(Object.keys(files)));
    const keys = await this.stack.keys(`raw/${this.name}/`);
    assert.equal(keys.filter((key) => /\/latest[^/]*$/.test(key)).length, Object.keys(files).length);
    for (const [name, content] of Object.entries(files)) {
      assert.ok(readFileSync(join(this.folder, name)).equals(Buffer.from(content)), `${name} on disk`);
      for (const part of ['history/', 'latest']) {
        const key = keys.findLast((candidate) => candidate.startsWith(`raw/${this.name}/${name}/${part}`));
        assert.ok(key && (await this.stack.services.store.get(key)).equals(Buffer.from(content)), `${name} in ${part}`);
      }
    }
  }

  /** What the Temporal UI shows of the last run: each labelled row, and each wait in seconds. */
  async timeline() {
    const { events } = await this.stack.services.temporal.workflow.getHandle(`pull/${this.name}`).fetchHistory();
    const labelled = events.filter((event) => event.userMetadata?.summary && !event.markerRecordedEventAttributes);
    return {
      rows: labelled.map((event) => JSON.parse(Buffer.from(event.userMetadata.summary.data))),
      waits: events.flatMap((event) => event.timerStartedEventAttributes?.startToFireTimeout.seconds.toNumber() ?? []),
      causes: events.flatMap(
        (event) => event.activityTaskFailedEventAttributes?.failure.applicationFailureInfo.type ?? [],
      ),
    };
  }
}
