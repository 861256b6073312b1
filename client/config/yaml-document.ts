import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
  type Document,
  type Node,
  type Pair,
  type YAMLMap,
} from 'yaml';
import { failureOf, QuaysideError } from '../../domain/failures.js';

export type Path = PropertyKey[];

const QUOTE_THE_STAR = 'A value that starts with * needs quotes, as in match: "*.csv".';

/** Advice, chosen by the content of the invalid line. The first two mistakes come from copying from a web page. */
const ADVICE: [RegExp, string][] = [
  [/^```/, 'Remove the lines with ```.'],
  [/\u00a0/, 'It holds a no-break space: type a plain one.'],
  [/^ *\t/, 'Indent with spaces.'],
  [/(^ *-|[:,[]) *\*(?![\w-]+\s*($|[,}\]]))/, QUOTE_THE_STAR],
  [/^/, 'Check the indentation, give each setting once, and quote a value that holds any of : { } [ ] ! * & @ % #'],
];

/** A YAML file that can say, through anchors and merge keys, where and how each value was written. */
export class YamlDocument {
  private readonly lines = new LineCounter();
  private readonly document: Document;

  constructor(
    text: string,
    readonly fileName: string,
  ) {
    // The pretty form of an error quotes the line, which may hold a password.
    this.document = parseDocument(text.replace(/\r\n?/g, '\n'), {
      merge: true,
      stringKeys: true,
      lineCounter: this.lines,
      prettyErrors: false,
    });
    const [problem] = [...this.document.errors, ...this.document.warnings];
    if (!problem) return;
    const { line } = this.lines.linePos(problem.pos[0]);
    const cause = problem.code.toLowerCase().replaceAll('_', ' ');
    const advice = ADVICE.find(([sign]) => sign.test(text.split(/\r\n?|\n/)[line - 1] ?? ''))?.[1];
    throw new QuaysideError('BadConfiguration', `${fileName}, line ${line}: not valid YAML (${cause}). ${advice}`);
  }

  /** A plain copy in which no two places share an object, without the top-level entries that only hold anchors. */
  toValue(sections: string[]): unknown {
    let value: unknown;
    try {
      value = JSON.parse(JSON.stringify(this.document.toJS({ maxAliasCount: 10_000 }) ?? {}));
    } catch (error) {
      const alias = this.firstUnknownAlias();
      const cause = alias
        ? `, line ${this.lines.linePos(alias.range?.[0] ?? 0).line}: YAML reads * as a reference to an anchor, and none above has that name. ${QUOTE_THE_STAR}`
        : `: ${failureOf(error).message.replace(/: .*/s, '')}.`;
      throw new QuaysideError('BadConfiguration', this.fileName + cause);
    }
    const { contents } = this.document;
    for (const { key, value: node } of isMap(contents) ? contents.items : []) {
      const holdsAnchors = String(key).startsWith('x-') || (!sections.includes(String(key)) && hasAnchor(node));
      if (holdsAnchors) delete (value as Record<string, unknown>)[String(key)];
    }
    return value;
  }

  /** The line of the setting, or of the nearest one around it that is written out. */
  lineOf(path: Path): number {
    const found = this.find(path);
    if (!found && path.length > 0) return this.lineOf(path.slice(0, -1));
    return this.lines.linePos((found?.key ?? found?.node)?.range?.[0] ?? 0).line || 1;
  }

  /** The value as typed: `007` and not 7. */
  textOf(path: Path): string | undefined {
    const node = this.find(path)?.node;
    return isScalar(node) ? node.source : undefined;
  }

  private firstUnknownAlias(): Node | undefined {
    let found: Node | undefined;
    visit(this.document, {
      Alias: (_, alias) => {
        if (!alias.resolve(this.document)) found ??= alias;
      },
    });
    return found;
  }

  private find(path: Path): { key?: Node; node?: Node } | undefined {
    let found: { key?: Node; node?: Node } = { node: this.resolve(this.document.contents) };
    for (const step of path) {
      const { node } = found;
      const pair = isMap(node) ? this.pairIn(node, String(step)) : undefined;
      if (pair) found = { key: this.resolve(pair.key), node: this.resolve(pair.value) };
      else if (isSeq(node)) found = { node: this.resolve(node.items[Number(step)]) };
      else return undefined;
    }
    return found;
  }

  private pairIn(map: YAMLMap, name: string): Pair | undefined {
    const named = (wanted: string) => map.items.filter(({ key }) => isScalar(key) && key.source === wanted);
    const merged = named('<<').flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
    const inherited = merged
      .map((item) => this.resolve(item))
      .map((node) => (isMap(node) ? this.pairIn(node, name) : undefined));
    return named(name)[0] ?? inherited.find(Boolean);
  }

  private resolve(node: unknown): Node | undefined {
    if (isAlias(node)) return node.resolve(this.document);
    return isNode(node) ? node : undefined;
  }
}

const hasAnchor = (node: unknown): boolean =>
  (isMap(node) && node.items.some(({ value }) => hasAnchor(value))) || (isNode(node) && Boolean(node.anchor));
