import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

describe('the demo', () => {
  it('runs each job, and shows what the second partner got', async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [
      fileURLToPath(import.meta.resolve('#dist/examples/demo/main.js')),
    ]);
    assert.match(stdout, /1 created, 1 updated, 1 deleted, 1 error/);
    assert.match(stdout, /^001;Mozzarella;2\.59;updated$/m);
    assert.match(stdout, /^1;map\[001:2 002:1\];\[express\];$/m);
    assert.match(stdout, /INVOICES_\d{8}_0001\.csv:\n"id";"city";"total"\r\n"1";"Forlì";"12,50"\r\n.*\r\nEND;2;92,50/);
  });
});
