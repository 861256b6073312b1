import { z } from 'zod';
import { configSchema, FILE_SETTINGS } from './config-schema.js';

const VARIABLE = { type: 'string', pattern: String.raw`\$\{\w+\}` } as const;

/** The JSON Schema for editors. It also allows `*_file` settings, `${VARIABLES}`, and top-level entries for anchors. */
export function configJsonSchema(): object {
  const schema = z.toJSONSchema(configSchema, {
    io: 'input',
    target: 'draft-7',
    override: ({ jsonSchema }) => {
      const { properties } = jsonSchema;
      jsonSchema.required &&= jsonSchema.required.filter((name) => !FILE_SETTINGS.includes(name));
      for (const [name, setting] of Object.entries(properties ?? {})) {
        if (!properties || typeof setting === 'boolean') continue;
        const { description, type, pattern, format } = setting;
        if (FILE_SETTINGS.includes(name))
          properties[`${name}_file`] = {
            type: 'string',
            description: `Quayside reads \`${name}\` from the file at this path.`,
          };
        if (type === 'integer' || type === 'boolean' || pattern || format)
          properties[name] = { description, anyOf: [setting, VARIABLE] };
      }
    },
  });
  return { ...schema, title: 'quayside.yaml', additionalProperties: true };
}
