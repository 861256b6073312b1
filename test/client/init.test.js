import assert from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { parse } from 'yaml';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

describe('quayside init', () => {
  const cwd = scratchFolder();
  const read = (name) => readFileSync(join(cwd, name), 'utf8');
  const init = () => new QuaysideProcess(['init'], { cwd, env: {} }).finished;

  before(async () => {
    writeFileSync(join(cwd, '.gitignore'), '/inputs/');
    assert.equal((await init()).status, 0);
  });

  it('keeps credentials private, and never replaces what was edited', async () => {
    assert.equal(statSync(join(cwd, '.env')).mode & 0o777, 0o600);
    writeFileSync(join(cwd, '.env'), 'EDITED=1\n');
    await init();
    assert.deepEqual([read('.env'), read('.gitignore')], ['EDITED=1\n', '/inputs/\n.env\n.quayside\n']);
  });

  it('writes a JSON Schema that takes the starter file and key files, and refuses a typing error', () => {
    const isValid = new Ajv({ validateFormats: false }).compile(JSON.parse(read('quayside.schema.json')));
    const config = parse(read('quayside.yaml'));
    config.sources.partner.sftp.private_key_file = './id';
    const sql = { connection_string: '${DB}', query_file: './orders.sql' };
    const file = { path: 'O_{seq}.csv', pgp: { public_key_file: './partner.asc' } };
    config.firehoses = { orders: { input: { sql, schedule: { every: '1h' } }, folder: { directory: '/out' }, file } };
    assert.ok(isValid(config), JSON.stringify(isValid.errors));
    config.sources.partner.sftp.recursve = true;
    assert.ok(!isValid(config));
  });
});
