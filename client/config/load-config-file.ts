import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import type { Environment } from '../../adapters/settings.js';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { FILE_SETTINGS } from '../../domain/schemas/file-settings.js';
import { configSchema, type Source } from '../../domain/schemas/source.js';
import { readTextFile } from '../../formats/read-text-file.js';
import { YamlDocument, type Path } from './yaml-document.js';

export const DEFAULT_CONFIG_FILE = 'quayside.yaml';

type Container = Record<PropertyKey, unknown>;
type Refuse = (path: Path, message: string) => void;

const BOOLEANS = new Map([
  ['true', true],
  ['yes', true],
  ['on', true],
  ['false', false],
  ['no', false],
  ['off', false],
]);

/** Reads and validates the sources in a `quayside.yaml`. Its error lists every problem, each with its line. */
export async function loadConfigFile(
  fileName = DEFAULT_CONFIG_FILE,
  env: Environment = process.env,
): Promise<Source[]> {
  const document = new YamlDocument(await readTextFile(fileName), fileName);
  const problems = new Set<string>();
  const refuse: Refuse = (path, message) =>
    problems.add(
      `${fileName}, line ${document.lineOf(path)}: ${path.length > 0 ? `${path.join('.')}: ` : ''}${message}`,
    );

  const config = document.toValue();
  await fillIn(config, [], { env, folder: dirname(fileName), refuse });
  if (problems.size === 0) {
    for (const issue of issuesIn(config)) convertScalar(config, issue, document);
    for (const issue of issuesIn(config)) {
      if (issue.code === 'unrecognized_keys')
        for (const key of issue.keys) refuse([...issue.path, key], 'unknown setting');
      else
        refuse(issue.path, issue.code === 'invalid_key' ? (issue.issues[0]?.message ?? issue.message) : issue.message);
    }
  }
  if (problems.size > 0) throw new QuaysideError('BadConfiguration', [...problems].join('\n'));
  return Object.entries(configSchema.parse(config).sources).map(([name, source]) => ({ name, ...source }));
}

/** Replaces `${NAME}` and reads `*_file` settings, after parsing, so that no value can change the file's structure. */
async function fillIn(
  node: unknown,
  path: Path,
  context: { env: Environment; folder: string; refuse: Refuse },
): Promise<void> {
  if (typeof node !== 'object' || node === null) return;
  const container = node as Container;
  for (const [key, value] of Object.entries(container)) {
    const here = [...path, key];
    if (typeof value !== 'string') {
      // `feed:` with nothing under it declares a feed with its defaults.
      if (value === null && (here.length === 3 ? key === 'feed' : here.length === 4 && path[2] === 'feeds'))
        container[key] = {};
      await fillIn(value, here, context);
      continue;
    }
    const text = value.replace(/\$(\$?)\{(\w+)\}/g, (whole, escape: string, name: string) => {
      if (escape) return whole.slice(1);
      if (!context.env[name]) context.refuse(here, `the variable ${name} is not set`);
      return context.env[name] ?? '';
    });
    container[key] = text;
    const setting = FILE_SETTINGS.find((name) => key === `${name}_file`);
    if (!setting || !['sftp', 'pgp'].includes(String(path[2]))) continue;
    if (setting in container) context.refuse(here, `give either ${setting} or ${key}`);
    delete container[key];
    container[setting] = await readTextFile(resolve(context.folder, text.replace(/^~(?=\/)/, homedir()))).catch(
      (error: unknown) =>
        // Somebody who pastes the key itself here must not find it in the message.
        context.refuse(
          here,
          text.includes('\n') ? `expected a path; for the text itself use ${setting}` : failureOf(error).message,
        ),
    );
  }
}

function issuesIn(config: unknown): z.core.$ZodIssue[] {
  return (configSchema.safeParse(config, { error: sayWhatIsAbsent }).error?.issues ?? []).flatMap(innermost);
}

const sayWhatIsAbsent: z.core.$ZodErrorMap = ({ code, input }) =>
  code !== 'invalid_type'
    ? undefined
    : input === undefined
      ? 'is missing'
      : input === null
        ? 'has no value'
        : undefined;

/** Of a union's alternatives, the one that fitted in kind says what is really wrong. */
function innermost(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  const fitting =
    issue.code === 'invalid_union' &&
    issue.errors.find((issues) => issues.every(({ path, code }) => path.length > 0 || code === 'unrecognized_keys'));
  return fitting ? fitting.flatMap((inner) => innermost({ ...inner, path: [...issue.path, ...inner.path] })) : [issue];
}

/** YAML guesses types and variables have none, so the schema decides: `password: 007` is text, `port: ${PORT}` a number. */
function convertScalar(config: unknown, issue: z.core.$ZodIssue, document: YamlDocument): void {
  const [first] = issue.code === 'invalid_union' ? (issue.errors[0] ?? []) : [issue];
  const key = issue.path.at(-1);
  if (first?.code !== 'invalid_type' || key === undefined) return;
  const container = issue.path
    .slice(0, -1)
    .reduce<Container | undefined>((node, step) => node?.[step] as Container, config as Container);
  const value = container?.[key];
  if (!container || value === undefined || (typeof value === 'object' && value !== null)) return;
  if (first.expected === 'string') container[key] = document.textOf(issue.path) || value;
  else if (typeof value !== 'string') return;
  else if (first.expected === 'number' && /^\d+(\.\d+)?$/.test(value)) container[key] = Number(value);
  else if (first.expected === 'boolean') container[key] = BOOLEANS.get(value.toLowerCase()) ?? value;
}
