/** Like `Promise.all`, but a failure waits for the other tasks, whose files and connections are about to be closed. */
export async function allOf(tasks: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}
