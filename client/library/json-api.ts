import type { ApiCaller } from './api-caller.js';

export interface Wait {
  /** How long to wait for the outcome. The work goes on in any case. */
  waitMs?: number;
  signal?: AbortSignal;
}

type QueryValue = string | number | boolean | Date;

/** Leaves out what is `undefined`, and repeats the name for each value of a list. */
export function withQuery(path: string, query: Record<string, QueryValue | QueryValue[] | undefined>): string {
  const pairs = Object.entries(query).flatMap(([name, given = []]) =>
    [given]
      .flat()
      .map((value): [string, string] => [name, value instanceof Date ? value.toISOString() : String(value)]),
  );
  return `${path}?${new URLSearchParams(pairs).toString()}`;
}

/** Sends and receives JSON. A call fails if the API is silent for `timeoutMs`. */
export class JsonApi {
  constructor(
    readonly caller: ApiCaller,
    readonly timeoutMs: number,
  ) {}

  call<Reply>(method: string, path: string, body?: object): Promise<Reply> {
    const sent = body && { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };
    return this.caller.call(method, path, { ...sent, timeoutMs: this.timeoutMs });
  }

  postAndWait<Reply>(path: string, { waitMs = 0, signal }: Wait): Promise<Reply> {
    return this.caller.call('POST', withQuery(path, { wait: `${waitMs}ms` }), {
      signal,
      timeoutMs: this.timeoutMs + waitMs,
    });
  }
}
