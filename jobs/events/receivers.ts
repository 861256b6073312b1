import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { eventFilter } from '../../domain/events.js';
import { hideSecretsIn, secret, secretsInUrl } from '../../platform/schemas/secrets.js';
import type { StoreServices } from '../../platform/services.js';
import { RECEIVERS } from '../../platform/vault/catalog.js';
import { UnreadableDocument, type Vault } from '../../platform/vault/vault.js';
import { eventLogOf, idAt } from './event-log.js';
import { positionOf, type Reader } from './readers.js';
import { typePattern } from './read-events.js';

const SECRET_PREFIX = /^whsec_/;
const SHORTEST_KEY_BYTES = 16;

const keyOf = (text: string): Buffer => Buffer.from(text.replace(SECRET_PREFIX, ''), 'base64');
const isKey = (text: string): boolean =>
  z.base64().safeParse(text.replace(SECRET_PREFIX, '')).success && keyOf(text).length >= SHORTEST_KEY_BYTES;

export function isWebhookUrl(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

export const receiverSchema = z.strictObject({
  url: secret(
    z.string().refine(isWebhookUrl, 'expected an http or https URL, with no user name or password before the host'),
    { texts: secretsInUrl },
  ).describe('Quayside posts each event to this URL.'),
  secret: secret(
    z
      .string()
      .refine(
        isKey,
        `expected at least ${SHORTEST_KEY_BYTES} bytes in base64. Make them with \`openssl rand -base64 32\``,
      ),
    { texts: (text) => [text, text.replace(SECRET_PREFIX, '')] },
  ).describe('Each post is signed with this key. It is in base64, and may start with `whsec_`.'),
  events: z
    .array(typePattern)
    .min(1)
    .optional()
    .describe('Only events of these types are posted. `*` stands for any text. The default is every type.'),
  subjects: z
    .array(z.string().min(1))
    .min(1)
    .optional()
    .describe('Only events about these subjects are posted. `*` stands for any text. The default is every subject.'),
});

/** An entry of `notify`. */
export type Receiver = z.output<typeof receiverSchema> & { name: string };

export interface StoredReceiver {
  receiver: Receiver;
  /** The last event before it was first stored. */
  startsAfter: string;
}

export const readerNameOf = (receiver: string): string => `notify/${receiver}`;

/** Also of those that cannot be read. */
export const receiverNames = async (vault: Vault): Promise<string[]> =>
  (await vault.names(RECEIVERS)).map((name) => name.slice(RECEIVERS.length));

export async function listReceivers(vault: Vault): Promise<StoredReceiver[]> {
  const all = await vault.list<StoredReceiver>(RECEIVERS);
  for (const { receiver } of all) hideSecretsIn(receiverSchema, receiver);
  return all;
}

/** A new receiver starts from now. One that is changed, or was unreadable, keeps the events that wait for it. */
export async function putReceiver({ store, vault }: StoreServices, receiver: Receiver): Promise<void> {
  const log = eventLogOf(store);
  const [{ position }] = await Promise.all([positionOf(store, readerNameOf(receiver.name)).refresh(), log.refresh()]);
  await vault.update<StoredReceiver>(RECEIVERS + receiver.name, (stored) => {
    const known = stored instanceof UnreadableDocument ? position.after : stored?.startsAfter;
    return { [RECEIVERS + receiver.name]: { receiver, startsAfter: known || log.state.lastId || idAt(0) } };
  });
}

export const removeReceivers = (vault: Vault, names: Iterable<string>): Promise<void> =>
  vault.remove(Array.from(names, (name) => RECEIVERS + name));

/** Posts each event alone, with the headers of Standard Webhooks. */
export const readerFor = ({
  receiver: { name, url, secret: key, events, subjects },
  startsAfter,
}: StoredReceiver): Reader => ({
  name: readerNameOf(name),
  url: new URL(url),
  startsAfter,
  wants: eventFilter(events, subjects),
  postFor([event]) {
    const [body, timestamp] = [JSON.stringify(event), String(Math.floor(Date.now() / 1000))];
    const signature = createHmac('sha256', keyOf(key)).update(`${event!.id}.${timestamp}.${body}`).digest('base64');
    const headers = { 'webhook-id': event!.id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
    return { body, headers, count: 1 };
  },
});
