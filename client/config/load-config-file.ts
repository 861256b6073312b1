import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { readTextFile } from '../../formats/text-file.js';
import type { Receiver } from '../../jobs/events/receivers.js';
import {
  declaredPathOf,
  documentOf,
  inDeclaredTerms,
  type Declaration,
  type DeclaredFirehose,
} from '../../jobs/firehose/declaration.js';
import { firehoseSchema } from '../../jobs/firehose/schema.js';
import type { Source } from '../../jobs/sources/schema.js';
import { hintFor, whatWasExpected } from '../../platform/schemas/parse-document.js';
import { valueAt } from '../../platform/schemas/paths.js';
import { DEFAULT_CONFIG_FILE, type Environment } from '../../platform/settings.js';
import { configSchema, FILE_SETTINGS, mayBeFile, SECTIONS } from './config-schema.js';
import { YamlDocument, type Path } from './yaml-document.js';

export { DEFAULT_CONFIG_FILE };

type Container = Record<PropertyKey, unknown>;

/** A `quayside.yaml` with its variables and key files filled in, and not yet validated. */
export interface ConfigFile {
  document: YamlDocument;
  value: unknown;
  /** The variables that are not set. `setting` is `path` without the `_file` of a `*_file` key. */
  unset: { path: Path; setting: Path; variable: string }[];
  problems: { path: Path; message: string }[];
}

/** What a `quayside.yaml` declares. A section that the file lacks is undefined, and one that it leaves empty is not. */
export interface Config {
  sources?: Source[];
  firehoses?: DeclaredFirehose[];
  notify?: Receiver[];
}

const BOOLEANS = new Map([
  ['true', true],
  ['yes', true],
  ['on', true],
  ['false', false],
  ['no', false],
  ['off', false],
]);

/** Reads and validates a `quayside.yaml`. Its error lists every problem, each with its line. */
export async function loadConfigFile(fileName = DEFAULT_CONFIG_FILE, env: Environment = process.env): Promise<Config> {
  return configIn(await readConfigFile(fileName, env));
}

export async function readConfigFile(
  fileName = DEFAULT_CONFIG_FILE,
  env: Environment = process.env,
): Promise<ConfigFile> {
  const document = new YamlDocument(await readTextFile(fileName), fileName);
  const file: ConfigFile = { document, value: document.toValue(SECTIONS), unset: [], problems: [] };
  await fillIn(file, file.value, [], env);
  return file;
}

export function configIn({ document, value, unset, problems: found }: ConfigFile): Config {
  const problems = [
    ...unset.map(({ path, variable }) => ({ path, message: `the variable ${variable} is not set` })),
    ...found,
  ];
  if (problems.length === 0) {
    for (const issue of issuesIn(value)) convertScalar(value, issue, document);
    const { data } = configSchema.safeParse(value);
    if (data) {
      const sources = data.sources && Object.entries(data.sources).map(([name, source]) => ({ name, ...source }));
      const firehoses =
        data.firehoses &&
        Object.keys(data.firehoses).map((name) => ({
          name,
          declaration: valueAt(value, ['firehoses', name]) as Declaration,
        }));
      problems.push(...(firehoses ?? []).flatMap(problemsOfDocument));
      const notify = data.notify && Object.entries(data.notify).map(([name, receiver]) => ({ name, ...receiver }));
      if (problems.length === 0) return { sources, firehoses, notify };
    } else problems.push(...issuesIn(value).flatMap((issue) => problemsOf(issue, value)));
  }
  const lines = problems.map(
    ({ path, message }) =>
      `${document.fileName}, line ${document.lineOf(path)}: ${path.length > 0 ? `${path.join('.')}: ` : ''}${message}`,
  );
  throw new QuaysideError('BadConfiguration', [...new Set(lines)].join('\n'));
}

/** The rules that join several settings are written once, for the document that the API takes. */
function problemsOfDocument(firehose: DeclaredFirehose): ConfigFile['problems'] {
  const issues = firehoseSchema.safeParse(documentOf(firehose), { error: plainMessage }).error?.issues ?? [];
  return issues.flatMap((issue) => {
    const path = ['firehoses', firehose.name, ...declaredPathOf(issue.path)];
    return issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => ({ path: [...path, key], message: 'cannot be used with the settings beside it' }))
      : { path, message: inDeclaredTerms(issue.message) };
  });
}

function problemsOf(issue: z.core.$ZodIssue, config: unknown): ConfigFile['problems'] {
  if (issue.code !== 'unrecognized_keys')
    return [{ path: issue.path, message: (issue.code === 'invalid_key' && issue.issues[0]?.message) || issue.message }];
  return issue.keys.map((key) => {
    const path = [...issue.path, key];
    if (path[0] === 'firehoses' && key === 'directory')
      return { path, message: 'unknown setting (the folder on the server goes in file.path)' };
    const hint = hintFor(configSchema, config, path, (name) =>
      FILE_SETTINGS.includes(name) ? [name, `${name}_file`] : [name],
    );
    return { path, message: `unknown setting${hint ? ` (${hint})` : ''}` };
  });
}

/** Replaces `${NAME}` and reads `*_file` settings, after parsing, so that no value can change the file's structure. */
async function fillIn(file: ConfigFile, node: unknown, path: Path, env: Environment): Promise<void> {
  if (typeof node !== 'object' || node === null) return;
  const container = node as Container;
  for (const [key, value] of Object.entries(container)) {
    const here = [...path, key];
    if (typeof value !== 'string') {
      // `feed:` with nothing under it declares a feed with its defaults.
      if (
        value === null &&
        path[0] === 'sources' &&
        (here.length === 3 ? key === 'feed' : here.length === 4 && path[2] === 'feeds')
      )
        container[key] = {};
      await fillIn(file, value, here, env);
      continue;
    }
    const setting = FILE_SETTINGS.find((name) => key === `${name}_file` && mayBeFile([...path, name]));
    const unsetBefore = file.unset.length;
    const text = value.replace(/\$(\$?)\{(\w+)\}/g, (whole, escape: string, variable: string) => {
      if (escape) return whole.slice(1);
      if (!env[variable]) file.unset.push({ path: here, setting: [...path, setting ?? key], variable });
      return env[variable] ?? '';
    });
    container[key] = text;
    if (!setting) continue;
    const refuse = (message: string) => file.problems.push({ path: here, message });
    if (setting in container) refuse(`give either ${setting} or ${key}`);
    delete container[key];
    if (file.unset.length > unsetBefore) continue;
    const keyFile = resolve(dirname(file.document.fileName), text.replace(/^~(?=\/)/, homedir()));
    container[setting] = await readTextFile(keyFile).catch((error: unknown) =>
      // If the key itself was pasted here, the message must not show it.
      refuse(text.includes('\n') ? `expected a path; for the text itself use ${setting}` : whyUnreadable(error, path)),
    );
  }
}

/** A certificate or a key that is not text is in a binary format, which no editor can save as UTF-8. */
function whyUnreadable(error: unknown, section: Path): string {
  const advice =
    section.at(-1) === 'pgp'
      ? 'Export the key with `gpg --armor`'
      : 'Convert it to PEM. For a certificate, run `openssl x509 -inform der -in FILE -out ca.pem`';
  return failureOf(error).message.replace(/it is not valid UTF-8.*/, `it is not a text file. ${advice}.`);
}

function issuesIn(config: unknown): z.core.$ZodIssue[] {
  return (configSchema.safeParse(config, { error: plainMessage }).error?.issues ?? []).flatMap(innermost);
}

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is missing';
  return issue.code === 'invalid_type' && issue.input === null ? 'has no value' : whatWasExpected(issue);
}

/** For a union, reports the issues of the alternative that has the right type. */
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
  const container = valueAt(config, issue.path.slice(0, -1)) as Container | undefined;
  const value = container?.[key];
  if (!container || value === undefined || (typeof value === 'object' && value !== null)) return;
  if (first.expected === 'string') container[key] = document.textOf(issue.path) || value;
  else if (typeof value !== 'string') return;
  else if (first.expected === 'number' && /^\d+(\.\d+)?$/.test(value)) container[key] = Number(value);
  else if (first.expected === 'boolean') container[key] = BOOLEANS.get(value.toLowerCase()) ?? value;
}
