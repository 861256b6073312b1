import type { z } from 'zod';

export type Schema = z.core.$ZodType;

/** The schemas that may apply to the value at `path`. None if no such setting exists. */
export function schemasAt(root: Schema, path: PropertyKey[]): Schema[] {
  return path.reduce((schemas, step) => schemas.flatMap(layersOf).flatMap((one) => partOf(one, String(step))), [root]);
}

export const valueAt = (root: unknown, path: PropertyKey[]): unknown =>
  path.reduce((node, step) => (node as Record<PropertyKey, unknown> | null | undefined)?.[step], root);

/** The schema itself, whatever it wraps, and each alternative of a union. */
export function layersOf(schema: Schema): Schema[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const inner =
    'innerType' in def
      ? [def.innerType]
      : def.type === 'pipe'
        ? [def.in, def.out]
        : def.type === 'union'
          ? def.options
          : [];
  return [schema, ...inner.flatMap(layersOf)];
}

function partOf(schema: Schema, step: string): Schema[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type === 'object') return Object.hasOwn(def.shape, step) ? [def.shape[step]!] : [];
  if (def.type === 'record') return [def.valueType];
  return def.type === 'array' ? [def.element] : [];
}
