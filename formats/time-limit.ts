import { createContext, Script } from 'node:vm';

const CALL = new Script('work()');
let context: { work?: () => unknown } | undefined;

/** Gives `undefined` if `work` takes longer. Only `vm` can interrupt a loop or a regular expression in its own thread. */
export function withinMs<T>(limitMs: number, work: () => T): T | undefined {
  context ??= createContext();
  context.work = work;
  try {
    return CALL.runInContext(context, { timeout: Math.max(1, Math.ceil(limitMs)) }) as T;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}
