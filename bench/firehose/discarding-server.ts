import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import Fastify from 'fastify';
import { LOOPBACK } from '../../worker/local/ports.js';

/** The ceiling for intake: a server that parses each body and keeps nothing. With `--bare` it has no framework. */

const ADDRESS = { host: LOOPBACK, port: 0, backlog: 4_096 };
const replyTo = (body: unknown) => ({ accepted: Array.isArray(body) ? body.length : 1 });

async function listenBare(): Promise<string> {
  const server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request
      .on('data', (chunk: Buffer) => chunks.push(chunk))
      .on('end', () => {
        const reply = JSON.stringify(replyTo(JSON.parse(Buffer.concat(chunks).toString())));
        response.writeHead(202, { 'content-type': 'application/json', 'content-length': reply.length }).end(reply);
      });
  });
  await once(server.listen(ADDRESS), 'listening');
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
}

function listenWithFastify(): Promise<string> {
  const app = Fastify();
  if (process.argv.includes('--gzip'))
    app.addContentTypeParser('application/json', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) =>
      JSON.parse((await promisify(gunzip)(body)).toString()),
    );
  app.post('/v1/webhook', async ({ body }, reply) => {
    reply.code(202);
    return replyTo(body);
  });
  return app.listen(ADDRESS);
}

console.log(`listening at ${await (process.argv.includes('--bare') ? listenBare() : listenWithFastify())} now`);
