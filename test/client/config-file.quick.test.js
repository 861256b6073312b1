import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { documentOf } from '#dist/jobs/firehose/declaration.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const folder = scratchFolder();

async function load(text, env = {}) {
  await writeFile(join(folder, 'quayside.yaml'), text);
  return (await loadConfigFile(join(folder, 'quayside.yaml'), env)).sources;
}

const withSftp = (lines) =>
  `sources:\n  a:\n    sftp:\n      host: h\n      username: u\n      directory: /out\n${lines.map((line) => `      ${line}\n`).join('')}`;

const withFirehose = (...lines) =>
  `firehoses:\n  a:\n    sftp: { host: h, username: u }\n${lines.map((line) => `    ${line}\n`).join('')}`;

describe('quayside.yaml', () => {
  it('shares one server between sources through an anchor', async () => {
    const sources = await load(
      `server: &server { host: h, username: u, password: "\${PASSWORD}", port: "\${PORT}" }
sources:
  italy_a: { sftp: { <<: *server, business_unit: italy_a } }
  italy_b: { sftp: { <<: *server, business_unit: italy_b, password: 007 } }`,
      { PASSWORD: 'a: #b\n${X}', PORT: '2222' },
    );
    assert.deepEqual(
      sources.map(({ name, sftp }) => [name, sftp.port, sftp.password]),
      [
        ['italy_a', 2222, 'a: #b\n${X}'],
        ['italy_b', 2222, '007'],
      ],
    );
    assert.deepEqual(sources[0].retry, { attempts: 5, base_delay: 5000, max_delay: 60000 });
  });

  it('keeps a password as typed, whatever YAML takes it for', async () => {
    for (const typed of ['1e3', '0x1F', '1.10', 'true', 'null', '2027-01-02', '12345678901234567890']) {
      assert.equal((await load(withSftp([`password: ${typed}`])))[0].sftp.password, typed);
    }
  });

  it('reads the same from a file saved on Windows', async () => {
    const text = withSftp(['password: pä', 'recursive: yes']);
    const clean = await load(text);
    assert.equal(clean[0].sftp.recursive, true);
    assert.deepEqual(await load(`\uFEFF${text.replaceAll('\n', '\r\n')}`), clean);
    assert.deepEqual(await load(Buffer.from(`\uFEFF${text}`, 'utf16le')), clean);
    await assert.rejects(load(Buffer.from(text, 'latin1')), /not valid UTF-8/);
  });

  it('reads a key file that lies beside it', async () => {
    await writeFile(join(folder, 'id'), 'the key');
    assert.equal((await load(withSftp(['private_key_file: ./id'])))[0].sftp.private_key, 'the key');
  });

  it("brings a firehose to the API's document, with its key files read", async () => {
    await writeFile(join(folder, 'key'), 'the key');
    await writeFile(
      join(folder, 'quayside.yaml'),
      `firehoses:
  a:
    sftp: &server { host: "::1", port: "\${PORT}", username: u, password: 007, private_key_file: key }
    file: { path: a.csv, pgp: { public_key_file: key } }
    period: 1h`,
    );
    const { sources, firehoses } = await loadConfigFile(join(folder, 'quayside.yaml'), { PORT: '2222' });
    const login = { basic_auth: { user_id: 'u', password: '007' }, private_key: 'the key' };
    const sftp = { ...login, file: { path: 'a.csv', pgp: { public_key: 'the key' } }, period: '1h' };
    assert.deepEqual(
      { sources, documents: firehoses.map(documentOf) },
      { sources: undefined, documents: [{ name: 'a', output: { type: 'SFTP', target: '[::1]:2222', sftp } }] },
    );
  });

  const refusals = {
    'an unknown setting': [
      withSftp(['password: p', 'pasword: p']),
      /line 8: sources\.a\.sftp\.pasword: unknown setting/,
    ],
    'an unknown setting behind a merge key': [
      'x-s: &s\n  host: h\n  usrname: u\nsources:\n  a: { sftp: { <<: *s, directory: d } }',
      /line 3: sources\.a\.sftp\.usrname: unknown/,
    ],
    'every unset variable': [
      withSftp(['password: ${ONE}', 'passphrase: ${TWO}']),
      /line 7.*ONE is not set\n.*line 8.*TWO is not set/,
    ],
    'a duration with no unit': [
      `${withSftp([])}    retention: 90\n`,
      /line 7: sources\.a\.retention: expected a duration with its unit/,
    ],
    'a name that is a path': ['sources:\n  ../a: { feed: {} }', /line 2.*a name may contain only letters/],
    'two ways to name the directory': [withSftp(['business_unit: italy_a']), /either business_unit or directory/],
    'an unknown time zone': [`${withSftp([])}    schedule: { cron: "0 6 * * *", timezone: Rome }\n`, /IANA time zone/],
    'a setting given twice': [withSftp(['host: other']), /line 7: not valid YAML \(duplicate key\)/],
    'a misspelt after': [withSftp(['after: { moveto: x }']), /line 7: sources\.a\.sftp\.after/],
    'a firehose with two places': [
      withFirehose('file: { path: a }', 'folder: { directory: d }'),
      /line 5: firehoses.a.folder: give either sftp or folder/,
    ],
    'a firehose with no place': [
      'firehoses:\n  a: { file: { path: a } }',
      /line 2: firehoses.a: give sftp, ftp, s3 or folder/,
    ],
    'two periods': [
      withFirehose('period: 1h', 'file: { path: a, period: 1d }'),
      /line 5: firehoses.a.file.period: differs from period\./,
    ],
    'unknown braces': [
      withFirehose('file:', '  path: a_{day}.csv'),
      /line 5: firehoses.a.file.path: \{day\} has no meaning/,
    ],
    'a workbook that would hold CSV': [withFirehose('file: { path: a.xlsx }'), /line 4: .*Set file.extension to xlsx/],
    'a UUID as a name': ['firehoses:\n  8453e8d7-eefc-4ffa-9782-8e010ae69c4d: {}', /line 2.*must not be a UUID/],
    'an empty file': ['', /line 1: sources: is missing/],
    'a no-break space': [withSftp(['port:\u00a022', 'password: p']), /line 7: .*no-break space/],
  };
  for (const [name, [text, message]] of Object.entries(refusals)) {
    it(`refuses ${name}`, () => assert.rejects(load(text), { type: 'BadConfiguration', message }));
  }

  it('never repeats a password that broke the syntax', async () => {
    for (const password of ['hunter: two', '!hunter two', '*hunter', '@hunter', '"hunter', '{hunter']) {
      await assert.rejects(
        load(withSftp([`password: ${password}`])),
        (error) => error.type === 'BadConfiguration' && !error.message.includes('hunter'),
      );
    }
  });
});
