import { allows, type Role } from '../domain/roles.js';
import type { Status } from '../jobs/status/schema.js';

const TOKEN = 'quayside-token';

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token: string): void => sessionStorage.setItem(TOKEN, token);
export const forgetToken = (): void => sessionStorage.removeItem(TOKEN);

export const withQuery = (path: string, query: Record<string, string>): string =>
  `${path}?${new URLSearchParams(query).toString()}`;

/** Paths are relative, so that the page works under a proxy's prefix. */
async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` };
  const response = await fetch(`v1/${path}`, { ...init, headers, cache: 'no-store' });
  if (response.ok) return response;
  const { message } = (await response.json().catch(() => ({}))) as { message?: string };
  throw new Refusal(message ?? `The API answered HTTP ${response.status}.`, response.status);
}

export async function get<Reply>(path: string, reviver?: Parameters<typeof JSON.parse>[1]): Promise<Reply> {
  return JSON.parse(await (await request(path)).text(), reviver) as Reply;
}

export async function post<Reply>(path: string, body?: object): Promise<Reply> {
  return (await request(path, { method: 'POST', body: JSON.stringify(body) })).json() as Promise<Reply>;
}

/** Through a blob, since a plain link could carry the token only in its URL. */
export async function download(path: string, fileName: string): Promise<void> {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement('a'), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What the page last read. Panels look here when they open, since a button may be older than the last refresh. */
export const shown: { status?: Status; role?: Role } = {};

export const may = (needed: 'operate' | 'admin'): boolean => allows(shown.role ?? 'read', needed);
