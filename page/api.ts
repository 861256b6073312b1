import { sharedValue } from './shared-value.js';

const TOKEN = 'quayside-token';
const TIMEOUT_MS = 120_000;

export type Query = Record<string, string | number | boolean | string[] | undefined>;

/** The API answered with an error. `code` is absent if the answer came from something else, such as a proxy. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** `refusal` says why there is no token. */
export const session = sharedValue<{ token?: string; refusal?: string }>({
  token: sessionStorage.getItem(TOKEN) ?? undefined,
});

export function signIn(token: string): void {
  if (!/^[ -~]+$/.test(token))
    return signOut('That is not a token. Paste it without quotes, and without any other character around it.');
  sessionStorage.setItem(TOKEN, token);
  session.set({ token });
}

export function signOut(refusal?: string): void {
  sessionStorage.removeItem(TOKEN);
  session.set({ refusal });
}

/** Leaves out what is `undefined` or empty. A list repeats its parameter. */
export function queryOf(query: Query): string {
  const given = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value === undefined || value === '' ? [] : [[name, String(value)]])),
  );
  return given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
}

export const withQuery = (path: string, query: Query): string => path + queryOf(query);

export interface Limits {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Paths are relative to `v1/`, so that the page works under a proxy's prefix. */
async function request<Reply>(
  path: string,
  {
    signal,
    timeoutMs = TIMEOUT_MS,
    isChange,
    ...init
  }: Limits & Pick<RequestInit, 'method' | 'body'> & { isChange?: boolean },
  read: (response: Response, stopTimer: () => void) => Promise<Reply>,
): Promise<Reply> {
  const { token } = session.get();
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  try {
    const response = await fetch(`v1/${path}`, {
      ...init,
      headers: { authorization: `Bearer ${token}` },
      cache: 'no-store',
      signal: AbortSignal.any(signal ? [signal, timeout.signal] : [timeout.signal]),
    });
    if (response.ok) return await read(response, () => clearTimeout(timer));
    if (response.status === 401 && token === session.get().token) signOut('That token is wrong, or has been revoked.');
    const { message, error } = (await response.json().catch(() => ({}))) as { message?: string; error?: string };
    throw new Refusal(message ?? `The API answered HTTP ${response.status}.`, response.status, error);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const cause = timeout.signal.aborted
      ? `Quayside did not answer within ${timeoutMs / 1_000} s.`
      : error instanceof SyntaxError
        ? 'The answer did not come from Quayside. A proxy may want you to sign in again.'
        : 'Quayside cannot be reached.';
    throw new Error(isChange ? `${cause} The action may have been done all the same.` : cause, { cause: error });
  } finally {
    clearTimeout(timer);
  }
}

/** A number that JavaScript would write differently stays as raw JSON, in the browsers that can. Counts stay numbers. */
function keepingDigits(_name: string, value: unknown, context?: { source?: string }): unknown {
  const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };
  const source = context?.source;
  return typeof value === 'number' && rawJSON && source && source !== String(value) ? rawJSON(source) : value;
}

const readJson = async <Reply>(response: Response) => JSON.parse(await response.text(), keepingDigits) as Reply;

export const get = <Reply>(path: string, limits: Limits = {}): Promise<Reply> => request(path, limits, readJson<Reply>);

export const post = <Reply>(path: string, body?: Record<string, unknown>): Promise<Reply> =>
  request(path, { method: 'POST', body: JSON.stringify(body), isChange: !body?.dry_run }, readJson<Reply>);

/** Through a blob, since a plain link could carry the token only in its URL. A large file may take any time. */
export async function download(path: string, fileName: string): Promise<void> {
  const href = URL.createObjectURL(await request(path, {}, (response, stopTimer) => (stopTimer(), response.blob())));
  Object.assign(document.createElement('a'), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
