import { unescape } from 'node:querystring';
import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { hideSecret } from '../../domain/redaction.js';
import { layersOf, schemasAt, valueAt, type Schema } from './paths.js';

/**
 * A setting is made a secret once, by `secret` in its schema. Replies then mask it, and logs and errors never show it.
 * The vault seals each configuration whole, so no secret can be missed there.
 */

interface SecretMark<Value> {
  /** The texts to keep out of logs and errors. By default the value itself, if it is a text. */
  texts?(value: Value): (string | undefined)[];
  /** The paths of the settings that say where the secret is sent. If one changes, the user must give the secret again. */
  sentTo?: string[];
}

const MASK = '*';
const LONGEST_SHOWN_PARAMETER = 15;

interface Found {
  section: Record<string, unknown>;
  name: string;
  path: string[];
  mark: SecretMark<unknown>;
}

export function secret<Setting extends z.ZodType>(
  schema: Setting,
  mark: SecretMark<NonNullable<z.output<Setting>>> = {},
): Setting {
  // The mark is part of the definition, which zod carries into the copies that `.describe()` or `.min()` make.
  return schema.clone(z.util.mergeDefs(schema.def, { secret: mark }), { parent: true });
}

const markOf = (schema: Schema): SecretMark<unknown> | undefined =>
  layersOf(schema)
    .map((layer) => (layer._zod.def as { secret?: SecretMark<unknown> }).secret)
    .find(Boolean);

export const isSecret = (root: Schema, path: string[]): boolean => schemasAt(root, path).some(markOf);

/** A server or a driver may echo a whole URL, or just its password, or a token in its query. */
export function secretsInUrl(url: string): string[] {
  const password = /^[^/]*\/\/[^:/]*:([^/]*)@/.exec(url)?.[1] ?? '';
  const parameters = [...url.matchAll(/[?&]([^=&]*)=([^&{}]+)/g)]
    .filter(
      ([, name = '', value = '']) => /pass|token|key|secret/i.test(name) || value.length > LONGEST_SHOWN_PARAMETER,
    )
    .map(([, , value = '']) => value);
  return [url, ...[password, ...parameters].flatMap((text) => [text, unescape(text)])];
}

/** From now on, this process's logs and errors do not show the secrets of `settings`, which `schema` has parsed. */
export function hideSecretsIn<Settings>(schema: Schema, settings: Settings): Settings {
  for (const { section, name, mark } of secretsIn(schema, settings))
    for (const text of mark.texts?.(section[name]) ?? [section[name]]) if (typeof text === 'string') hideSecret(text);
  return settings;
}

export function masked<Document>(schema: Schema, document: Document): Document {
  const copy = structuredClone(document);
  for (const { section, name } of secretsIn(schema, copy)) section[name] = MASK;
  return copy;
}

/** Puts the stored values in place of the masks. */
export function unmasked<Document>(schema: Schema, document: Document, stored: Document | undefined): Document {
  const copy = structuredClone(document);
  for (const { section, name, path, mark } of secretsIn(schema, copy)) {
    if (section[name] !== MASK) continue;
    // Such a setting may be a secret itself, whose mask means that it is unchanged.
    const isKept = (field: string[]) => [MASK, valueAt(stored, field)].includes(valueAt(copy, field));
    const changed = mark.sentTo?.find((field) => !isKept(field.split('.')));
    const value = valueAt(stored, path);
    if (value === undefined || changed) {
      const reason = value === undefined ? 'there is no stored value for "*" to keep' : `${changed} has changed`;
      throw new QuaysideError('BadConfiguration', `${path.join('.')}: give the value itself, since ${reason}.`);
    }
    section[name] = value;
  }
  return copy;
}

function* secretsIn(schema: Schema, settings: unknown, above: string[] = []): Generator<Found> {
  if (typeof settings !== 'object' || settings === null) return;
  const section = settings as Found['section'];
  for (const [name, value] of Object.entries(section)) {
    for (const part of value === undefined ? [] : schemasAt(schema, [name])) {
      const path = [...above, name];
      const mark = markOf(part);
      if (mark) yield { section, name, path, mark };
      else yield* secretsIn(part, value, path);
    }
  }
}
