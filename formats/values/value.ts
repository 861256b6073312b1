import { foldName } from '../../domain/text.js';

/** A Map, because an object would reorder names that look like integers, and treat `__proto__` specially. */
export type Fields = Map<string, Value>;
export type Value = string | Literal | Value[] | Fields;

/** A string, or bytes that are read as one. They agree where the text is ASCII. */
export type Chars = { readonly length: number; charCodeAt(index: number): number };

const foldedNames = new Map<string, string>();

/** A JSON number, `true`, `false` or `null`, as it was written: a double would lose digits. */
export class Literal {
  constructor(readonly text: string) {}
}

export const NULL = new Literal('null');
export const TRUE = new Literal('true');
export const FALSE = new Literal('false');

export function toJson(value: Value): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (value instanceof Literal) return value.text;
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  let members = '';
  for (const [name, member] of value) members += `${members && ','}${JSON.stringify(name)}:${toJson(member)}`;
  return `{${members}}`;
}

/** Empty for what is missing or null. An XML element with attributes gives its own text. */
export function textOf(value: Value | undefined): string {
  if (value instanceof Map && value.has('#text')) return textOf(value.get('#text'));
  if (typeof value === 'string') return value;
  return value === undefined || value === NULL || (value instanceof Map && value.size === 0) ? '' : toJson(value);
}

/** `foldName`, for the few names that come again in every record. */
export function folded(name: string): string {
  let known = foldedNames.get(name);
  if (known === undefined) {
    if (foldedNames.size > 10_000) foldedNames.clear();
    foldedNames.set(name, (known = foldName(name)));
  }
  return known;
}

/** The spelling that `fields` has for this name. */
export function nameIn(fields: Fields, name: string): string | undefined {
  if (fields.has(name)) return name;
  const wanted = folded(name);
  for (const candidate of fields.keys()) if (folded(candidate) === wanted) return candidate;
  return undefined;
}

/** Follows a dotted path. A name that itself holds a dot wins, and a number picks from an array. */
export function valueAt(value: Value | undefined, path: string): Value | undefined {
  const whole = memberOf(value, path);
  if (whole !== undefined) return whole;
  for (let dot = path.indexOf('.'); dot > 0; dot = path.indexOf('.', dot + 1)) {
    const inner = memberOf(value, path.slice(0, dot));
    if (inner === undefined) continue;
    const rest = path.slice(dot + 1);
    // In a file where an XML element never repeats, it is its own first item.
    return (
      valueAt(inner, rest) ?? (/^0(\.|$)/.test(rest) && !Array.isArray(inner) ? valueAt([inner], rest) : undefined)
    );
  }
  return undefined;
}

function memberOf(value: Value | undefined, name: string): Value | undefined {
  if (value instanceof Map) return value.get(name) ?? value.get(nameIn(value, name) ?? name);
  // In a file where an XML element never has attributes, it is only its text.
  if (!Array.isArray(value)) return name === '#text' && typeof value === 'string' ? value : undefined;
  if (/^\d+$/.test(name)) return value[Number(name)];
  // An XML element is an array in every record once it repeats in one of them.
  const members = value.flatMap((item) => memberOf(item, name) ?? []);
  return members.length > 0 ? members : undefined;
}

/** The text of a key's part. One XML record that repeats the element makes it an array in all the others too. */
export function textAt(record: Fields, path: string): string {
  const value = valueAt(record, path);
  return textOf(Array.isArray(value) && value.length === 1 ? value[0] : value);
}
