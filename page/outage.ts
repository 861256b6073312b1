import { useEffect, useState } from 'preact/hooks';
import { get, Refusal } from './api.js';
import { refreshAll } from './use-read.js';

const EVERY_MS = 4_000;
/** Longer than the API waits for the bucket. */
const TIMEOUT_MS = 7_000;

/**
 * Why nothing can be read now, if that is so. It asks the readiness probe, which is quick however large the installation
 * is, so that a slow search is never taken for an outage.
 */
export function useOutage(): string | undefined {
  const [outage, setOutage] = useState<string>();
  useEffect(() => {
    const stopped = new AbortController();
    let timer: ReturnType<typeof setTimeout>;
    async function probe(last?: string): Promise<void> {
      const limits = { signal: stopped.signal, timeoutMs: TIMEOUT_MS };
      const cause = document.hidden ? last : await get('../readyz', limits).then(() => undefined, causeOf);
      if (stopped.signal.aborted) return;
      setOutage(cause);
      if (last && !cause) refreshAll();
      timer = setTimeout(() => void probe(cause), EVERY_MS);
    }
    void probe();
    return () => (stopped.abort(), clearTimeout(timer));
  }, []);
  return outage;
}

/** A process that is not ready for another reason can still be read, and the status then names that reason. */
function causeOf(error: Error): string | undefined {
  if (!(error instanceof Refusal)) return error.message;
  if (error.message.startsWith('No answer from')) return "Quayside's bucket does not answer.";
  return error.status >= 500 && !error.code ? error.message : undefined;
}
