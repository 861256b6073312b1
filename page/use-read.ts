import { useEffect, useState } from 'preact/hooks';
import { get } from './api.js';

const REFRESH_MS = { usual: 5_000, afterAction: 1_000, longest: 60_000 };
const QUICK_REFRESHES = 5;
/** However large the installation, a reading keeps the API busy for at most a tenth of the time. */
const REST_FACTOR = 9;
const PATIENCE_MS = 8_000;
/** When a tab is shown again, its data is overdue at once. A quick refresh should not make a warning flash. */
const GRACE_MS = 700;

export interface Reading<Reply> {
  /** Always of the path that is asked for now. */
  data?: Reply;
  /** Why the last try failed. With `data`, that data is old. */
  error?: Error;
  /** The refresh of `data` is overdue. */
  isLate?: boolean;
  /** When `data` was asked for, by the browser's clock. */
  readMs?: number;
}

export interface ReadOptions {
  /** For what cannot change or is costly. It is read again only after a failure of the connection or the store. */
  once?: boolean;
  everyMs?: number;
  timeoutMs?: number;
  /** A cheaper path for the refreshes that no action has caused. */
  routinePath?: string;
}

const actions = new EventTarget();

/** Reads everything that is live again, and for a few seconds more often, since an action's effects take a moment. */
export const refreshAll = (): void => void actions.dispatchEvent(new Event('acted'));

/** Reads a route under `v1/`, and keeps it live while the tab is visible. Without a path, it reads nothing. */
export function useRead<Reply>(path: string | undefined, options: ReadOptions = {}): Reading<Reply> {
  const [state, setState] = useState<Reading<Reply> & { path?: string }>({});
  useEffect(() => {
    setState({});
    return path === undefined ? undefined : follow<Reply>(path, options, (reading) => setState({ ...reading, path }));
  }, [path, options.once]);
  return state.path === path ? state : {};
}

function follow<Reply>(path: string, options: ReadOptions, show: (reading: Reading<Reply>) => void): () => void {
  const { once, everyMs = REFRESH_MS.usual, timeoutMs, routinePath = path } = options;
  const stopped = new AbortController();
  const { signal } = stopped;
  let reading: Reading<Reply> = {};
  let [nextTimer, lateTimer]: (ReturnType<typeof setTimeout> | undefined)[] = [];
  let [isBusy, isDone, quickRefreshes, lateAtMs] = [false, false, 0, Infinity];

  async function read(): Promise<void> {
    if (isBusy || isDone || (document.hidden && reading.readMs)) return;
    clearTimeout(nextTimer);
    isBusy = true;
    const startedMs = Date.now();
    if (reading.readMs)
      lateTimer = setTimeout(
        () => show((reading = { ...reading, isLate: true })),
        Math.max(lateAtMs - startedMs, GRACE_MS),
      );
    try {
      const asked = quickRefreshes > 0 || !reading.readMs ? path : routinePath;
      reading = { data: await get<Reply>(asked, { signal, timeoutMs }), readMs: startedMs };
    } catch (error) {
      reading = { ...reading, error: error as Error };
    }
    clearTimeout(lateTimer);
    isBusy = false;
    if (signal.aborted) return;
    show(reading);
    isDone = Boolean(once) && !isPassing(reading.error);
    const tookMs = Date.now() - startedMs;
    const restMs = Math.max(everyMs, Math.min(reading.error ? 0 : REST_FACTOR * tookMs, REFRESH_MS.longest));
    const waitMs = quickRefreshes-- > 0 ? REFRESH_MS.afterAction : restMs;
    lateAtMs = Date.now() + waitMs + Math.max(PATIENCE_MS, 2 * tookMs);
    nextTimer = setTimeout(() => void read(), waitMs);
  }

  actions.addEventListener('acted', () => ((quickRefreshes = QUICK_REFRESHES), void read()), { signal });
  document.addEventListener('visibilitychange', () => void read(), { signal });
  void read();
  return () => {
    stopped.abort();
    clearTimeout(nextTimer);
    clearTimeout(lateTimer);
  };
}

/** Whether the same request may succeed later. */
const isPassing = (error?: Error & { status?: number }): boolean =>
  error !== undefined && (error.status === undefined || error.status === 429 || error.status > 500);
