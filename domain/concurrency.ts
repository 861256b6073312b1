/** Like `Promise.all`, but a failure waits for the other tasks, whose files and connections are about to be closed. */
export async function allOf(tasks: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}

/** Stops waiting when `signal` aborts. The work behind `promise` goes on, for whoever else waits for it. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const leave = (): void => reject(signal?.reason);
    if (signal?.aborted) leave();
    signal?.addEventListener('abort', leave);
    void promise.then(resolve, reject).finally(() => signal?.removeEventListener('abort', leave));
  });
}

interface Waiter<Item> {
  item: Item;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/**
 * Gathers the items that arrive while one `commit` is in flight into the next, so a lone caller waits for one write
 * and a crowd shares one. An item's promise settles with a commit that began after it arrived.
 */
export function groupCommit<Item = void>(commit: (items: Item[]) => Promise<unknown>): (item: Item) => Promise<void> {
  let waiting: Waiter<Item>[] = [];
  let running = false;

  async function run(): Promise<void> {
    running = true;
    // A crowd that one earlier write has released arrives in one turn, and its first must not leave alone.
    await Promise.resolve();
    while (waiting.length > 0) {
      const group = waiting;
      waiting = [];
      try {
        await commit(group.map(({ item }) => item));
        for (const { resolve } of group) resolve();
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    running = false;
  }

  return (item) =>
    new Promise((resolve, reject) => {
      waiting.push({ item, resolve, reject });
      if (!running) void run();
    });
}
