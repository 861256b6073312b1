import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { configSchema, mayBeFile } from '../../client/config/config-schema.js';
import { INPUTS, PLACES, TARGETS } from '../../connectors/registry.js';
import { firehoseSchema } from '../../jobs/firehose/schema.js';
import { PLACE_KINDS } from '../../jobs/sources/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { isSecret } from '../../platform/schemas/secrets.js';

/**
 * `npm run docs` writes docs/settings.md from the schemas. A setting's meaning is its `.describe()`. If the schema has no
 * default, a last sentence "The default is …" fills the column Default. A `title` in `.meta()` names the type.
 */

type Node = z.core.JSONSchema.JSONSchema;

interface Setting {
  path: string;
  node: Node;
  isRequired: boolean;
  isSecret: boolean;
  mayBeFile: boolean;
}

/** A section lists the settings below any path in `under`, or only those that start with one of `names`. */
interface Section {
  title: string;
  under: string[];
  names?: string[];
  /** A section that links to its topic page starts a chapter. */
  topic?: string;
}

export const PAGE = fileURLToPath(new URL('../../../docs/settings.md', import.meta.url));

const INTRODUCTION = `# Settings

<!-- \`npm run docs\` generates this page. To change it, edit the descriptions in the schemas. -->

This page lists every setting of [sources](#sources), [feeds](#feeds), [firehoses](#firehoses) and
[receivers of events](#receivers-of-events). You write them in
\`quayside.yaml\`. You can also send a firehose to the HTTP API, as [one JSON document](#firehoses-in-the-api). For environment variables, see
[Commands and settings](cli.md#variables).

- A dot in a path means nesting, so \`retry.attempts\` is \`retry: { attempts: 5 }\`. \`<name>\` is a name that you choose, and
  \`[]\` is each item of a list.
- A **group** contains the settings that are listed for it. A **map** has entries whose names you choose.
- A **required** setting inside a group is required only if you use that group.
- A **duration** is a number with a unit, such as \`30s\`, \`15m\`, \`6h\` or \`90d\`. The other units are \`ms\`, \`w\` and \`y\`.
- A **secret** is stored encrypted, and API replies show \`"*"\` in its place. Logs and errors hide every secret except a
  user name. To keep a secret out of \`quayside.yaml\`, use a [variable](sources.md#variables).
- For some keys, you can add \`_file\` to the name of the setting, and give a path instead of the text. This works only in
  \`quayside.yaml\`, and the path is relative to the folder of that file.
`;

const jsonSchemaOf = (schema: z.ZodType): Node => z.toJSONSchema(schema, { io: 'input' });
const DURATION = jsonSchemaOf(durationMs).pattern;

const isNode = (part: unknown): part is Node => typeof part === 'object' && part !== null;
const alternativesOf = (node: Node): Node[] =>
  node.title ? [node] : ((node.anyOf ?? node.oneOf)?.flatMap(alternativesOf) ?? [node]);

function* settingsIn(root: z.ZodType, parent = jsonSchemaOf(root), above: string[] = []): Generator<Setting> {
  for (const { properties = {}, required, additionalProperties, items } of alternativesOf(parent)) {
    for (const [name, node] of Object.entries(properties)) {
      if (!isNode(node)) continue;
      const steps = [...above, name];
      yield {
        path: steps.join('.').replaceAll('.[]', '[]'),
        node,
        isRequired: required?.includes(name) ?? false,
        isSecret: isSecret(root, steps),
        mayBeFile: root === configSchema && mayBeFile(steps),
      };
      yield* settingsIn(root, node, steps);
    }
    if (isNode(additionalProperties)) yield* settingsIn(root, additionalProperties, [...above, '<name>']);
    if (isNode(items)) yield* settingsIn(root, items, [...above, '[]']);
  }
}

export const SETTINGS = [...settingsIn(configSchema), ...settingsIn(firehoseSchema)];

const SOURCE = 'sources.<name>';
const FEED = [`${SOURCE}.feed`, `${SOURCE}.feeds.<name>`];
const FIREHOSE = 'firehoses.<name>';
const OUTPUT_KINDS = PLACE_KINDS.filter((kind) => PLACES[kind].output);
const OUTPUTS = OUTPUT_KINDS.map((kind) => `output.${kind}`);
const below = (paths: string[], name: string) => paths.map((path) => `${path}.${name}`);

/** The settings that a place has with the same meaning in a source and in a firehose are listed once. */
function connectionOf(kind: string): Section {
  const under = [`${SOURCE}.${kind}`, `${FIREHOSE}.${kind}`, `output.${kind}`];
  const [inSource = [], inOutput = []] = under.map((path) =>
    SETTINGS.filter((one) => one.path.startsWith(`${path}.`)).map(({ path: full, node }) => ({
      name: full.slice(path.length + 1),
      meaning: node.description,
    })),
  );
  const shared = inSource.filter((one) => inOutput.some((other) => isDeepStrictEqual(one, other)));
  return { title: `Connection with \`${kind}\``, under, names: shared.map(({ name }) => name) };
}

const SECTIONS: Section[] = [
  { title: 'Sources', under: [''], names: ['sources'], topic: 'sources.md' },
  { title: 'One source', under: [SOURCE] },
  { title: 'Schedule and retries', under: [SOURCE], names: ['schedule', 'retry'] },
  ...PLACE_KINDS.flatMap((kind) => [
    { title: `Source with \`${kind}\``, under: [`${SOURCE}.${kind}`] },
    connectionOf(kind),
  ]),
  { title: 'Decryption', under: [`${SOURCE}.pgp`] },
  { title: 'Feeds', under: FEED, topic: 'feeds.md' },
  {
    title: 'Delimited text and tables',
    under: FEED,
    names: ['separator', 'quotes', 'escape', 'preamble', 'header_row', 'totals_row', 'trailer', 'trim', 'sheet'],
  },
  { title: 'XML and JSON', under: FEED, names: ['records', 'lists'] },
  { title: 'Fields and types', under: FEED, names: ['decimal', 'date_format', 'columns', 'other_columns'] },
  { title: 'Columns', under: below(FEED, 'columns.<name>') },
  { title: 'Changes and guards', under: FEED, names: ['key', 'ignore', 'deletes', 'max_deletions', 'max_errors'] },
  { title: 'Targets', under: FEED, names: ['load'] },
  ...Object.keys(TARGETS).map((kind) => ({ title: `Target \`${kind}\``, under: below(FEED, `load.${kind}`) })),
  { title: 'Firehoses', under: [''], names: ['firehoses'], topic: 'firehose.md' },
  { title: 'One firehose', under: [FIREHOSE] },
  ...OUTPUT_KINDS.map((kind) => ({ title: `Firehose with \`${kind}\``, under: [`${FIREHOSE}.${kind}`] })),
  { title: 'Delivered files', under: below([FIREHOSE, ...OUTPUTS], 'file') },
  ...Object.keys(INPUTS).map((kind) => ({
    title: `Input \`${kind}\``,
    under: below([`${FIREHOSE}.input`, 'input'], kind),
  })),
  { title: 'Firehoses in the API', under: [''] },
  ...OUTPUTS.map((path) => ({ title: `Output \`${path.slice('output.'.length)}\``, under: [path] })),
  { title: 'Receivers of events', under: [''], names: ['notify'], topic: 'events.md' },
];

/** A setting goes to the section that is nearest to it. If two are equally near, the one that names it wins. */
const ROWS = SETTINGS.map((setting) => {
  const candidates = SECTIONS.flatMap((section) =>
    section.under
      .map((path) => path && `${path}.`)
      .filter((prefix) => setting.path.startsWith(prefix))
      .map((prefix) => ({ ...setting, section, name: setting.path.slice(prefix.length) }))
      .filter(({ name }) => section.names?.includes(name.replace(/[.[].*/, '')) ?? true),
  );
  return candidates.sort((a, b) => a.name.length - b.name.length || +!a.section.names - +!b.section.names)[0]!;
});
const FILLED_SECTIONS = SECTIONS.filter((section) => ROWS.some((row) => row.section === section));

const code = (value: unknown) => `\`${typeof value === 'string' ? value : JSON.stringify(value)}\``;
const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
const either = (words: string[]) => new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(new Set(words));
const figure = (value: number) => value.toLocaleString('en-GB');
const linkTo = ({ title }: Section) => `[${title}](#${title.toLowerCase().replaceAll('`', '').replaceAll(' ', '-')})`;

function typesOf(setting: Node): string[] {
  return alternativesOf(setting).flatMap((node) => {
    const { title, type, minimum = 0, maximum = Number.MAX_SAFE_INTEGER, maxLength, maxItems, items } = node;
    if (title) return title;
    if (node.enum || 'const' in node) return (node.enum ?? [node.const]).map(code);
    if (type === 'boolean') return [true, false].map(code);
    if (type === 'integer' && maximum < Number.MAX_SAFE_INTEGER)
      return `whole number from ${figure(minimum)} to ${figure(maximum)}`;
    if (type === 'integer') return minimum > 0 ? `whole number from ${figure(minimum)}` : 'whole number';
    if (type === 'array' && isNode(items))
      return `list of ${maxItems ? `up to ${figure(maxItems)} ` : ''}${either(typesOf(items)).replace(/(?= of )|$/, 's')}`;
    if (type === 'object') return node.properties ? 'group' : 'map';
    if (type !== 'string') return type ?? 'any value';
    if (node.pattern === DURATION) return 'duration';
    if (node.format === 'uri') return 'URL';
    return node.format ?? (maxLength ? `text of up to ${figure(maxLength)} characters` : 'text');
  });
}

function lineOf({ name, path, node, isRequired, isSecret, mayBeFile }: (typeof ROWS)[number]): string {
  const [meaning, statedDefault] = (node.description ?? '')
    .replace(/( The default is .*)\.$/, '$1')
    .split(' The default is ');
  const hasDefault = node.default !== undefined && !(isNode(node.default) && Object.keys(node.default).length === 0);
  const parts = FILLED_SECTIONS.filter(({ under }) => under.includes(path) || under.includes(`${path}.<name>`));
  const links = (parts.some(({ topic }) => topic) ? parts.slice(0, 1) : parts).map(linkTo);
  const cells = [
    code(name),
    capitalised(either(typesOf(node))),
    isRequired ? '**Required**' : hasDefault ? code(node.default) : capitalised(statedDefault ?? 'not set'),
    [
      isSecret && '**Secret.**',
      meaning,
      mayBeFile && `In \`quayside.yaml\`, you can give a path in ${code(`${name.split('.').at(-1)}_file`)} instead.`,
      links.length > 0 && `See ${links.join(' and ')}.`,
    ]
      .filter(Boolean)
      .join(' '),
  ];
  return `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
}

function textOf(section: Section): string {
  const { title, under, topic } = section;
  const rows = ROWS.filter((row) => row.section === section);
  const isFirst = (row: (typeof rows)[number]) =>
    rows.find(({ name, node }) => name === row.name && node.description === row.node.description) === row;
  const position = under[0] ? `under ${either(under.map(code))}` : 'at the top level';
  return [
    `${topic ? '##' : '###'} ${title}\n`,
    ...(topic ? [`For examples and explanations, see [the page on ${title.toLowerCase()}](${topic}).\n`] : []),
    `These settings go ${position}.\n`,
    '| Setting | Type | Default | Meaning |',
    '| --- | --- | --- | --- |',
    ...rows.filter(isFirst).map(lineOf),
    '',
  ].join('\n');
}

export const settingsPage = (): string => [INTRODUCTION, ...FILLED_SECTIONS.map(textOf)].join('\n');

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(PAGE, settingsPage());
