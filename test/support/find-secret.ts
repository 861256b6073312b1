import proto from '@temporalio/proto';
import type { Stack } from './stack.js';

/** Names every place where one of `secrets` can be read: workflow histories, the bucket, and all that commands printed. */
export async function findSecret(stack: Stack, ...secrets: string[]): Promise<string[]> {
  const { temporal, store } = stack.services;
  const places: string[] = [];
  const look = (place: string, content: Buffer | string | undefined) => {
    if (secrets.some((secret) => content?.includes(secret))) places.push(place);
  };
  for await (const { workflowId, runId } of temporal.workflow.list()) {
    const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    look(`history of ${workflowId}`, Buffer.from(proto.temporal.api.history.v1.History.encode(history).finish()));
  }
  for await (const { key } of store.list('')) look(`object ${key}`, await store.get(key));
  for (const { child, stdout, stderr } of stack.processes)
    look(`output of ${child.spawnargs.slice(2).join(' ')}`, stdout + stderr);
  return places;
}
