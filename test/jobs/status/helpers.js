import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Quayside } from 'quayside';

/** A partner's text that would act in a page, a chat or a terminal. */
export const HOSTILE = '<img src=x onerror=alert(1)> <!channel> @here `*b*` \u001b[2J';

export const clientOf = (stack, { url }, options) => new Quayside({ url, token: stack.env.QUAYSIDE_TOKEN, ...options });

export const sftpOf = (partner, more) => ({ ...partner.connection, directory: partner.directory, ...more });

export function apply(stack, sources, env) {
  writeFileSync(join(stack.folder, 'quayside.yaml'), JSON.stringify({ sources }));
  return stack.output(['apply'], env);
}

export const rows = (count, price = 1) =>
  `sku;price\n${Array.from({ length: count }, (_, n) => `s${n};${price}\n`).join('')}`;

export const kindsOf = ({ problems }) => problems.map(({ kind, label }) => `${kind} ${label}`).sort();

export async function serveHttp(handle) {
  const server = createServer((request, response) => void handle(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, stop: () => server.close().closeAllConnections() };
}
