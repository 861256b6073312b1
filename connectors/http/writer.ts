import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, isTransient, QuaysideError } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { quoted } from '../../domain/text.js';
import { kindOf } from '../../formats/diff/change.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { textAt, type Fields } from '../../formats/values/value.js';
import { httpAgent } from '../../platform/http/agent.js';
import { classifyStatus, httpRequest, retryAfterMs, type HttpRequest } from '../../platform/http/client.js';
import { secretHeaders } from '../../platform/http/headers.js';
import { AccessTokens } from '../../platform/http/oauth2.js';
import { TURN_CHECK_MAX_AGE_MS, type Delivery, type LoadContext, type TargetWriter } from '../contracts/target.js';
import type { HttpSettings } from './schema.js';

type RequestLine = HttpSettings['create'];

/** What is the same in each request of one kind. */
interface Route {
  headers: Record<string, string>;
  /** Absent if it has a `{field}`. */
  url: URL | undefined;
}

interface Reply {
  /** 0 if the server did not answer. */
  status: number;
  /** Names the method and the status, and never the URL, which may hold a secret. */
  summary: string;
  /** An earlier try may have been applied. */
  isRepeat: boolean;
}

const REFUSES_RECORD = [400, 409, 412, 413, 414, 422];
const TRIES = { failed: 3, throttled: 10 };
/** Progress is saved after each batch, and two are open. A slow server gets small ones, so that a retry repeats little. */
const ROUNDS_IN_BATCH = { least: 8, most: 128 };
const QUICK_BATCH_MS = 250;
const QUICK_BACKOFF = { baseDelayMs: 200, maxDelayMs: 10_000 };
const REPLY_DEADLINE_MS = 60_000;

export class HttpWriter implements TargetWriter {
  batchSize: number;
  private readonly agent = httpAgent({ replyMs: REPLY_DEADLINE_MS, connectMs: 10_000 });
  private readonly routes = new Map<RequestLine, Route>();
  private readonly tokens: AccessTokens | undefined;
  private hasAnswered = false;
  /** Each sends one request at a time, and goes on to the next batch without waiting for the others. */
  private lanes: Promise<void>[];
  /** The first request goes alone, so that wrong credentials are tried once. */
  private probe = Promise.resolve();
  private readonly failures: unknown[] = [];
  private lastBatchEndedMs = Date.now();
  /** A 429 holds back every request, not only the one that got it. */
  private pausedUntilMs = 0;

  constructor(
    private readonly settings: HttpSettings,
    private readonly context: LoadContext,
  ) {
    this.batchSize = ROUNDS_IN_BATCH.least * settings.concurrency;
    this.lanes = Array.from({ length: settings.concurrency }, () => this.probe);
    this.tokens = settings.oauth2 && new AccessTokens(settings.oauth2, context.signal, 'load.http.oauth2');
    for (const line of [settings.create, settings.update, settings.delete]) {
      if (!line) continue;
      const type = line === settings.delete ? undefined : { 'content-type': 'application/json' };
      const headers = { ...type, ...secretHeaders(line.url, settings.headers) };
      this.routes.set(line, { headers, url: line.url.includes('{') ? undefined : new URL(line.url) });
    }
  }

  async send(batch: Delivery[], earlier: Promise<void>): Promise<void> {
    const { failures } = this;
    const fail = (error: unknown) => void failures.push(error);
    earlier.catch(fail);
    const waiting = batch.values();
    const work = async (isWanted = () => true) => {
      for (let next; failures.length === 0 && isWanted() && (next = waiting.next().value);)
        next.answer ??= await this.deliver(next).catch(fail);
    };
    const probe = (this.probe = this.probe.then(() => work(() => !this.hasAnswered)));
    this.lanes = this.lanes.map((lane) => Promise.all([lane, probe]).then(() => work()));
    await Promise.all(this.lanes);
    if (failures.length > 0) throw failures[0];
    this.resizeAfter(batch);
  }

  close(): Promise<void> {
    return this.agent.destroy();
  }

  private resizeAfter(batch: Delivery[]): void {
    const { concurrency } = this.settings;
    const { least, most } = ROUNDS_IN_BATCH;
    const rounds = (batch.length / concurrency) * (Date.now() - this.lastBatchEndedMs < QUICK_BATCH_MS ? 2 : 0.5);
    this.batchSize = Math.max(least, Math.min(most, rounds)) * concurrency;
    this.lastBatchEndedMs = Date.now();
  }

  private async deliver(delivery: Delivery): Promise<true | string> {
    const { create, update, delete: remove } = this.settings;
    const kind = kindOf(delivery);
    const line = { created: create, updated: update ?? create, deleted: remove }[kind];
    if (!line) return true;
    const { status, summary, isRepeat } = await this.exchange(line, delivery);
    const meaning = classifyStatus(status);
    if (meaning === 'ok' || (kind === 'deleted' && meaning === 'missing')) return true;
    // A server that ignores idempotency keys calls our own earlier request a conflict.
    if (status === 409 && kind === 'created' && isRepeat && update)
      return classifyStatus((await this.exchange(update, delivery)).status) === 'ok' || summary;
    if (REFUSES_RECORD.includes(status) || (kind === 'updated' && meaning === 'missing')) return summary;
    const login = this.tokens ? "the client's scope and rights" : 'load.http.headers';
    const advice = meaning === 'unauthorized' ? login : 'the methods and URLs under load.http';
    throw new QuaysideError('LoadRefused', `The load stopped: ${summary}. Check ${advice}.`);
  }

  private async exchange(line: RequestLine, delivery: Delivery): Promise<Reply> {
    const { feed, id, signal, isResumed } = this.context;
    const { method } = line;
    const route = this.routes.get(line)!;
    const url = route.url ?? fillUrl(line.url, delivery.after || delivery.before);
    if (typeof url === 'string') return { status: 400, summary: url, isRepeat: false };
    const body = delivery.after || undefined;
    const headers = {
      ...route.headers,
      'idempotency-key': hash('sha256', `${feed}\n${id}\n${method}\n${delivery.key}`),
    };
    for (let tries = 1, isRepeat = isResumed; ; tries++) {
      while (Date.now() < this.pausedUntilMs) await sleep(this.pausedUntilMs - Date.now(), undefined, { signal });
      await this.context.confirmTurn(TURN_CHECK_MAX_AGE_MS);
      const { status, summary, retryAfter } = await this.ask({ url, method, headers, body });
      if (status > 0 && classifyStatus(status) !== 'busy') return { status, summary, isRepeat };
      if (tries >= (status === 429 ? TRIES.throttled : TRIES.failed))
        throw new QuaysideError('NetworkError', `The load's target is unavailable: ${summary}.`);
      const waitMs = retryAfterMs(retryAfter) || backoffMs(QUICK_BACKOFF, tries);
      if (status === 429 || retryAfter) this.pausedUntilMs = Math.max(this.pausedUntilMs, Date.now() + waitMs);
      else await sleep(waitMs, undefined, { signal });
      isRepeat ||= status !== 429;
    }
  }

  private async ask(request: HttpRequest) {
    const { method, headers } = request;
    const send = (authorization: string) =>
      httpRequest(this.agent, { ...request, headers: { ...headers, authorization } });
    try {
      const { status, retryAfter, start } = await (this.tokens?.authorize(send, (reply) => reply.status === 401) ??
        httpRequest(this.agent, request));
      const text = start && `: ${redact(start).replace(/\s+/g, ' ').trim().slice(0, 300)}`;
      this.hasAnswered = true;
      return { status, summary: `${method} was answered ${status}${text}`, retryAfter };
    } catch (error) {
      this.context.signal.throwIfAborted();
      // The token server, the proxy or a certificate has said no. The record is not at fault.
      if (error instanceof QuaysideError && !isTransient(error)) throw error;
      const cause = (error as NodeJS.ErrnoException).code ?? failureOf(error).message;
      return { status: 0, summary: `${method} got no answer (${cause})` };
    }
  }
}

/** Replaces each `{field}` with the record's value. Returns the reason instead if a value cannot be used in a URL. */
function fillUrl(template: string, recordJson: string): URL | string {
  let record: Fields | undefined;
  let problem: string | undefined;
  const filled = template.replace(/\{([^{}]+)\}/g, (_, field: string) => {
    const value = textAt((record ??= parseRecord(recordJson)), field);
    // Each of these would address the collection, or what lies above it, instead of one record.
    if (/^\.{0,2}$/.test(value)) problem = `${quoted(field)} is ${quoted(value)}, which cannot be used in a URL`;
    return encodeURIComponent(Buffer.from(value).toString());
  });
  return problem ?? new URL(filled);
}
