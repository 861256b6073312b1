import assert from 'node:assert/strict';
import { join } from 'node:path';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { firehoseSchema, placeOfFirehose } from '#dist/jobs/firehose/schema.js';
import { parseDocument } from '#dist/platform/schemas/parse-document.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { putFiles } from '../jobs/pull/helpers.js';

describe('a mistake in the settings', () => {
  const folder = scratchFolder();
  const SFTP = 'host: h, username: u, directory: /out';

  /** The lines go under one source, from line 3 on. */
  function messageFor(...lines) {
    putFiles(folder, { 'quayside.yaml': `sources:\n  a:\n${lines.map((line) => `    ${line}\n`).join('')}` });
    return loadConfigFile(join(folder, 'quayside.yaml'), {}).then(
      () => 'accepted',
      ({ message }) => message.replaceAll(`${folder}/quayside.yaml, `, ''),
    );
  }

  const hints = {
    'shedule: { every: 1h }': 'shedule: unknown setting (did you mean schedule?)',
    'schedule: { cron: "0 6 * * *", timeZone: UTC }': 'schedule.timeZone: unknown setting (did you mean timezone?)',
    'feed: { kye: [sku] }': 'feed.kye: unknown setting (did you mean key?)',
    'feed: { columns: { price: { typ: number } } }': 'feed.columns.price.typ: unknown setting (did you mean type?)',
    'feeds: { b: { match: b, load: { postgress: {} } } }':
      'feeds.b.load.postgress: unknown setting (did you mean postgres?)',
    'pgp: { private_key_fle: ./key }': 'pgp.private_key_fle: unknown setting (did you mean private_key_file?)',
    'recursive: true': 'recursive: unknown setting (it belongs under sources.a.sftp)',
    'feed: { retention: 90d }': 'feed.retention: unknown setting (it belongs under sources.a)',
    'colour: blue': 'colour: unknown setting',
  };
  for (const [line, expected] of Object.entries(hints)) {
    it(`gets the likely name, if there is one: ${line}`, async () => {
      const lines = (await messageFor(`sftp: { ${SFTP} }`, line)).split('\n');
      assert.equal(
        lines.find((one) => one.includes('unknown')),
        `line 4: sources.a.${expected}`,
      );
    });
  }

  it('gets the likely name within one of several forms', async () => {
    assert.match(await messageFor(`sftp: { ${SFTP}, after: { mvoe: done } }`), /after\.mvoe: .*did you mean move\?/);
  });

  it("gets the likely name in a firehose's document", () => {
    const document = firehoseDocument(
      { connection: { host: 'h', port: 22, username: 'u', password: 'p' } },
      { seperator: ',' },
    );
    assert.throws(() => parseDocument(firehoseSchema, document), {
      message: 'output.sftp.file.seperator: is not a known field (did you mean separator?).',
    });
  });

  const FTP = 'host: h, username: u, password: p, directory: /out';
  const S3 = 'bucket: drop, credentials: aws';
  const PLACES = { sftp: SFTP, ftp: FTP, s3: S3, folder: 'directory: /in' };
  const placeWith = (place, settings) => messageFor(`${place}:`, `  <<: { ${PLACES[place]} }`, `  ${settings}`);

  for (const [place, settings] of Object.entries(PLACES)) {
    it(`is sent to the place that the source has: ${place}`, async () =>
      assert.equal(
        await messageFor(`${place}: { ${settings} }`, 'after: delete'),
        `line 4: sources.a.after: unknown setting (it belongs under sources.a.${place})`,
      ));

    it(`is refused if it would name a folder after a URL or ~: ${place}`, async () => {
      assert.match(await placeWith(place, 'after: { move: "s3://archive/m3" }'), /after\.move: .* not a URL/);
      assert.match(await placeWith(place, 'directory: ftp://h/out'), /directory: .* not a URL/);
      assert.match(await placeWith(place, 'after: { move: ~/done }'), /after\.move: Quayside does not expand ~/);
      assert.match(await placeWith(place, 'directory: ~/out'), place === 'sftp' ? /^accepted$/ : /does not expand ~/);
      for (const path of ['./~/done', '~done', 'C://done', '/C:/done', '../done', 'a:b'])
        assert.equal(await placeWith(place, `after: { move: "${path}" }`), 'accepted');
    });
  }

  it('is refused if no done-file could ever match it', async () => {
    const messageOf = (pattern) => placeWith('sftp', `ready: { done_file: "${pattern}" }`);
    for (const pattern of ['*.done', '{file}.done', '{name}', 'done/{name}.ok'])
      assert.match(await messageOf(pattern), /ready\.done_file: .* write "\{name\}\.done"$/);
    for (const pattern of ['{name}.done', 'ok_{stem}', '_SUCCESS', '.done'])
      assert.equal(await messageOf(pattern), 'accepted');
  });

  for (const [place, line, expected] of [
    ['s3', 'prefix: in', 'prefix: unknown setting (did you mean directory?)'],
    ['s3', 'secret_access_key: x', 'secret_access_key: unknown setting (did you mean secret_key?)'],
    ['folder', 'path: /in', 'path: unknown setting (did you mean directory?)'],
    ['ftp', 'user: u', 'user: unknown setting (did you mean username?)'],
    ['ftp', 'folder: /in', 'folder: unknown setting (did you mean directory?)'],
    [
      'ftp',
      'ca: a.pem',
      'ca: expected the text of a certificate in PEM format. In quayside.yaml, give its path as ca_file',
    ],
    [
      's3',
      'bucket: drop/small',
      "bucket: expected only the bucket's name, such as acme-drop. A folder goes in directory, or in a firehose's file.path",
    ],
    ['ftp', 'tls: true', 'tls: expected explicit, implicit or none'],
    ['ftp', 'recursive: maybe', 'recursive: expected true or false'],
    [
      's3',
      'ca_file: ca.pem',
      'ca_file: unknown setting (to trust a private authority for HTTPS, set NODE_EXTRA_CA_CERTS)',
    ],
  ]) {
    it(`says what to write instead: ${place}.${line}`, async () =>
      assert.equal(await placeWith(place, line), `line 5: sources.a.${place}.${expected}`));
  }

  it('names a setting to write, where a place is given as one value', async () =>
    assert.equal(
      await messageFor('folder: /in'),
      'line 3: sources.a.folder: expected settings under it, such as directory',
    ));

  it('says how to convert a binary certificate or key', async () => {
    putFiles(folder, { binary: Buffer.from([0x30, 0x82, 0x01, 0x80]) });
    assert.match(await placeWith('ftp', 'ca_file: binary'), /ca_file: .* not a text file\. Convert it to PEM/);
    assert.match(await messageFor('pgp: { verify_key_file: binary }'), /not a text file\. .*gpg --armor/);
  });

  it("says what a firehose's output needs instead", () => {
    const ftp = { host: 'h', username: 'u', password: 'p', file: { path: 'a.csv' } };
    for (const [output, message] of [
      [{ type: 'FTPS', ftp }, 'output.type: expected SFTP, FTP, S3 or FOLDER (did you mean FTP?).'],
      [{ type: 'FTP', ftp, port: 21 }, 'output.port: is not a known field (it belongs under output.ftp).'],
      [
        { type: 'FTP', ftp: { ...ftp, ca_file: 'a' } },
        'output.ftp.ca_file: is not a known field (give the text itself in ca).',
      ],
      [
        { type: 'FTP', ftp: { ...ftp, file: { path: 'ftp://h/a' } } },
        'output.ftp.file.path: must be only a path, not a URL.',
      ],
    ])
      assert.throws(() => parseDocument(firehoseSchema, { output }), { message });
  });

  it('is refused if a firehose would make a folder named ~', async () => {
    const output = { type: 'FOLDER', folder: { directory: '/in', file: { path: '~/a.csv' } } };
    await assert.rejects(placeOfFirehose({ output }).checkSettings('~/a.csv'), /does not expand ~/);
  });

  const crons = {
    '60 6 * * *': /the minute \(field 1\) must be 0 to 59/,
    '0 25 * * *': /line 4: sources\.a\.schedule\.cron: the hour \(field 2\) must be 0 to 23/,
    '0 6 L * *': /the day of the month \(field 3\)/,
    '0 6 * 13 *': /the month \(field 4\)/,
    '0 6 * * MON#2': /the day of the week \(field 5\)/,
    '0 6 31 2 *': /would never run/,
    '0 0 6 * * *': /expected five cron fields \(minute, hour/,
    '*/5 6-18 1,15 JAN-JUL MON-FRI': /^accepted$/,
    '@daily': /^accepted$/,
  };
  for (const [cron, expected] of Object.entries(crons)) {
    it(`names the cron field at fault, if one is: ${cron}`, async () =>
      assert.match(await messageFor(`sftp: { ${SFTP} }`, `schedule: { cron: "${cron}" }`), expected));
  }

  for (const setting of ['match: *.csv', 'match: *', 'match: *_stock', 'key: [sku, *id]', 'match: * .csv']) {
    it(`gives the line of an unquoted star, and says to quote it: ${setting}`, async () =>
      assert.match(
        await messageFor('feed:', '  trim: true', `  ${setting}`),
        /^line 5: .*starts with \* needs quotes/,
      ));
  }
});
