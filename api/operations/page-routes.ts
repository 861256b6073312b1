import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import type { FastifyReply } from 'fastify';
import { HttpError } from '../errors.js';
import type { Routes } from '../routes.js';

const BUILT = new URL('../../', import.meta.url);
const ASSET = /^page\/(main\.js|main\.css|icon\.svg)$/;

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

const HEADERS = {
  // With Trusted Types on and no policy, the browser refuses to make markup of any string.
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-cache',
};

/** These files hold no data, and so are open. All that the page shows comes from routes behind the token. */
export const pageRoutes: Routes = (app) => {
  const options = { config: { needs: 'nothing' }, schema: { hide: true } } as const;
  app.get('/', options, (_request, reply) => sendFile(reply, 'page/index.html'));
  app.get<{ Params: { '*': string } }>('/assets/*', options, ({ params: { '*': file } }, reply) => {
    if (!ASSET.test(file)) throw noSuchFile();
    return sendFile(reply, file);
  });
};

const noSuchFile = () => new HttpError(404, 'The status page has no such file.');

async function sendFile(reply: FastifyReply, file: string): Promise<FastifyReply> {
  const body = await readFile(new URL(file, BUILT)).catch(() => Promise.reject(noSuchFile()));
  return reply.type(TYPES[extname(file)]!).headers(HEADERS).send(body);
}
