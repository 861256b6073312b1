import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import { RecordApi } from '../../test/support/record-api.js';
import { Stack } from '../../test/support/stack.js';
import { LOOPBACK } from '../../worker/local/ports.js';

// A partner publishes its job offers as XML, and a CMS is to show exactly those. Both are played here, on loopback.

const here = (name: string) => fileURLToPath(new URL(`../../../examples/job-offers/${name}`, import.meta.url));

let offers = '';
const partner = createServer((_, response) => response.end(offers)).listen(0, LOOPBACK);
await once(partner, 'listening');
const token = randomBytes(16).toString('hex');
const cms = await RecordApi.start('reference');
cms.intercept = ({ headers }) => (headers.authorization === `Bearer ${token}` ? undefined : 401);

const OFFERS_URL = `http://${LOOPBACK}:${(partner.address() as AddressInfo).port}/offers.xml`;
const stack = await Stack.start({ env: { OFFERS_URL, CMS_URL: cms.url, CMS_TOKEN: token } });
try {
  await Promise.all([stack.serve('worker'), stack.output(['apply', here('quayside.yaml')])]);
  for (const day of ['monday', 'tuesday']) {
    offers = readFileSync(here(`${day}.xml`), 'utf8');
    console.log(`The partner publishes ${day}.xml.\n$ quayside run job_offers`);
    console.log((await stack.output(['run', 'job_offers'])).trim());
    for (const { method, path, id } of cms.requests.splice(0)) console.log(`  The CMS got ${method} ${path} (${id})`);
    console.log();
  }
  console.log('The CMS now holds:');
  for (const offer of cms.records.values()) console.log(`  ${JSON.stringify(offer)}`);
} finally {
  await Promise.all([stack.stop(), cms.stop()]);
  partner.close().closeAllConnections();
}
