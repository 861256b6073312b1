import type { Client, Connection } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import { SEARCH_ATTRIBUTE_OF, SEARCH_ATTRIBUTES } from '../../domain/task-queues.js';

export type Subject = Partial<Record<keyof typeof SEARCH_ATTRIBUTE_OF, string>>;

const KEYWORD = 2;
/** They may be added at any time, and a cluster takes a while to learn of them. */
const ASK_AGAIN_MS = 10_000;

const answers = new WeakMap<Client, Promise<boolean>>();

/** Resolves to false where they are missing and we may not add them, as on Temporal Cloud. */
export async function registerSearchAttributes(temporal: Client): Promise<boolean> {
  if (await areKnown(temporal)) return true;
  const searchAttributes = Object.fromEntries(SEARCH_ATTRIBUTES.map((name) => [name, KEYWORD]));
  return (temporal.connection as Connection).operatorService
    .addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes })
    .finally(() => answers.delete(temporal))
    .then(
      () => true,
      () => false,
    );
}

/** None while the server does not know them all, since a start that names an unknown one is refused. */
export async function searchAttributesFor(temporal: Client, subject: Subject): Promise<SearchAttributePair[]> {
  const pairs = Object.entries(subject).map(([field, value]): SearchAttributePair => {
    return { key: { name: SEARCH_ATTRIBUTE_OF[field as keyof Subject], type: 'KEYWORD' }, value };
  });
  return pairs.length > 0 && (await areKnown(temporal)) ? pairs : [];
}

/** Tries them in a query: Temporal Cloud closes the operator service, which lists them, to a namespace's keys. */
function areKnown(temporal: Client): Promise<boolean> {
  const answer =
    answers.get(temporal) ??
    temporal.workflow.count(SEARCH_ATTRIBUTES.map((name) => `${name} = '-'`).join(' AND ')).then(
      () => true,
      () => {
        setTimeout(() => answers.delete(temporal), ASK_AGAIN_MS).unref();
        return false;
      },
    );
  answers.set(temporal, answer);
  return answer;
}
