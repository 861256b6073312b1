import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import Fastify from 'fastify';
import { LOOPBACK } from '../../worker/local/ports.js';

// The ceiling for intake: the same HTTP server, which parses each body and keeps nothing.
const app = Fastify();
if (process.argv.includes('--gzip'))
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) =>
    JSON.parse((await promisify(gunzip)(body)).toString()),
  );
app.post('/v1/webhook', async ({ body }, reply) => {
  reply.code(202);
  return { accepted: Array.isArray(body) ? body.length : 1 };
});
console.log(`listening at ${await app.listen({ host: LOOPBACK, port: 0, backlog: 4_096 })} now`);
