import assert from 'node:assert/strict';
import { join } from 'node:path';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { firehoseSchema } from '#dist/jobs/firehose/schema.js';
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
