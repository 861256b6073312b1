import type { Client, Connection } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import { SEARCH_ATTRIBUTE_OF, SEARCH_ATTRIBUTES } from '../../domain/task-queues.js';

const KEYWORD = 2;

export type Subject = Partial<Record<keyof typeof SEARCH_ATTRIBUTE_OF, string>>;

const registeredFor = new WeakMap<Client, Promise<string[]>>();

/** Registers our search attributes. Resolves to false where that is not allowed, as on Temporal Cloud. */
export async function registerSearchAttributes(temporal: Client): Promise<boolean> {
  const registered = await registeredNames(temporal);
  const missing = SEARCH_ATTRIBUTES.filter((name) => !registered.includes(name));
  if (missing.length === 0) return true;
  registeredFor.delete(temporal);
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  return operatorOf(temporal)
    .addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes })
    .then(
      () => true,
      () => false,
    );
}

/** Leaves out the attributes that the server does not know, since a start that names one is refused. */
export async function searchAttributesFor(temporal: Client, subject: Subject): Promise<SearchAttributePair[]> {
  const registered = await registeredNames(temporal);
  return Object.entries(SEARCH_ATTRIBUTE_OF).flatMap(([field, name]): SearchAttributePair[] => {
    const value = subject[field as keyof Subject];
    return value && registered.includes(name) ? [{ key: { name, type: 'KEYWORD' }, value }] : [];
  });
}

function registeredNames(temporal: Client): Promise<string[]> {
  const names =
    registeredFor.get(temporal) ??
    operatorOf(temporal)
      .listSearchAttributes({ namespace: temporal.options.namespace })
      .then(
        ({ customAttributes }) => Object.keys(customAttributes),
        () => {
          registeredFor.delete(temporal);
          return [];
        },
      );
  registeredFor.set(temporal, names);
  return names;
}

const operatorOf = (temporal: Client) => (temporal.connection as Connection).operatorService;
