import { tokensOf, withMarkers, type Dialect, type Token } from './query-text.js';

/** Finds the conditions on `:from` and `:to` that would lose or repeat rows. What it does not understand, it lets pass. */

/** A token in lower case, or a pair of parentheses with the text `()`. */
interface Node extends Token {
  inner?: Node[];
}

/** `column >= :from` or `column < :to`, whichever way round it was written. */
interface Condition {
  name: string;
  isInclusive: boolean;
  column: Node[];
  /** Of the column. */
  cut: Cut;
  bound: Node[];
  /** PostgreSQL gives such a bound the type of its column. */
  isUntyped: boolean;
  place: Place;
}

/** What a time is cut to: a date, some other unit, or nothing. */
type Cut = 'date' | 'unit' | undefined;

interface Place {
  /** From a SELECT to the end of its parentheses. */
  select: Node[];
  clause: string;
}

const CLAUSE = /^(select|from|where|group|having|window|order|limit|union|intersect|except)$/;
const SEPARATOR = /^(,|and|or|xor|not|on|join|inner|left|right|full|cross|case|when|then|else|end|as|is)$/;
const KEEPS_TIME = /^(cast|timestamp|timestamptz|datetime|timezone|convert_tz|date_add|date_sub)$/;
const RIGHT_FORM = 'Write >= :from and < :to';
const RIGHT_DATES = 'Write >= date(:from) and < date(:to)';

function treeOf(query: string, dialect: Dialect): Node[] {
  const open: Node[] = [{ text: '', start: 0, end: 0, inner: [] }];
  for (const token of tokensOf(query, dialect))
    if (token.text === ')' && open.length > 1) open.pop()!.end = token.end;
    else {
      const node = token.text === '(' ? { ...token, text: '()', inner: [] } : token;
      open.at(-1)!.inner!.push(node);
      if (token.text === '(') open.push(node);
    }
  return bare(open[0]!.inner!);
}

const bare = (nodes: Node[]): Node[] => (nodes.length === 1 && nodes[0]!.inner ? bare(nodes[0]!.inner) : nodes);
const wordsOf = (nodes: Node[]): string[] => nodes.flatMap(({ text, inner = [] }) => [text, ...wordsOf(inner)]);
const holds = (nodes: Node[], word: string): boolean => wordsOf(nodes).includes(word);

/** A word after a dot or AS is a name, and so is `left` in `left(…)`. The FROM of IS DISTINCT FROM starts no clause. */
function keywordAt(nodes: Node[], at: number): string {
  const [before = '', text = '', after] = [at - 1, at, at + 1].map((index) => nodes[index]?.text);
  const isName = /^(\.|as|distinct)$/.test(before) || (/^(left|right)$/.test(text) && after === '()');
  return isName ? '' : text;
}

/** The stretches between keywords, at every depth. A BETWEEN keeps its AND. */
function* termsOf(nodes: Node[], outer: Place): Generator<{ term: Node[]; place: Place }> {
  let [term, place, isInBetween] = [[] as Node[], outer, false];
  for (const [at, node] of nodes.entries()) {
    const word = keywordAt(nodes, at);
    const isClause = CLAUSE.test(word) && (word !== 'from' || place !== outer);
    if (isClause || (SEPARATOR.test(word) && !(isInBetween && word === 'and'))) {
      yield { term, place };
      term = [];
      if (isClause) place = { select: word === 'select' ? nodes.slice(at) : place.select, clause: word };
    } else term.push(node);
    if (word === 'between' || word === 'and') isInBetween = word === 'between';
    if (node.inner) yield* termsOf(node.inner, place);
  }
  yield { term, place };
}

const termsIn = (tree: Node[]) => [...termsOf(tree, { select: [], clause: '' })];

/** The pieces between these keywords. */
function splitAt(nodes: Node[], keyword: RegExp): Node[][] {
  const pieces: Node[][] = [[]];
  for (const [at, node] of nodes.entries())
    if (keyword.test(keywordAt(nodes, at))) pieces.push([]);
    else pieces.at(-1)!.push(node);
  return pieces;
}

/** The columns that subqueries give a name. */
function aliasesIn(nodes: Node[]): { name: string; expression: Node[]; subquery: Node }[] {
  return nodes.flatMap((subquery) => {
    const { inner = [] } = subquery;
    const [list = []] = splitAt(splitAt(inner, /^select$/)[1] ?? [], CLAUSE);
    const own = splitAt(list, /^,$/)
      .filter(({ length }) => length > 1)
      .map((item) => ({
        name: item.at(-1)!.text,
        expression: item.slice(0, item.at(-2)!.text === 'as' ? -2 : -1),
        subquery,
      }));
    return [...own, ...aliasesIn(inner)];
  });
}

function conditionsOf(tree: Node[], dialect: Dialect): Condition[] {
  const aliases = aliasesIn(tree);
  /** A subquery's names count only after it. Inside it, the same name is the table's column. */
  function cutOfColumn(column: Node[]): Cut {
    const { text, start } = column.at(-1)!;
    const isName = column.length === 1 || (column.length === 3 && column[1]!.text === '.');
    const alias = aliases.findLast(({ name, subquery }) => isName && name === text && subquery.end <= start);
    return cutOf(alias?.expression ?? column);
  }
  return termsIn(tree).flatMap(({ term, place }) => {
    const at = term.findIndex(({ text }) => /^[<>]=?$/.test(text));
    if (at < 0) return [];
    const [left, operator, right] = [term.slice(0, at), term[at]!.text, term.slice(at + 1)];
    const [smaller, larger] = operator.startsWith('<') ? [left, right] : [right, left];
    return [
      { name: ':from', bound: smaller, column: bare(larger) },
      { name: ':to', bound: larger, column: bare(smaller) },
    ]
      .filter(({ name, bound, column }) => holds(bound, name) && !holds(column, ':from') && !holds(column, ':to'))
      .filter(({ column }) => column.length > 0)
      .map((sides) => ({
        ...sides,
        cut: cutOfColumn(sides.column),
        isInclusive: operator.endsWith('='),
        isUntyped: dialect === 'postgres' && sides.bound.length === 1 && sides.bound[0]!.text === sides.name,
        place,
      }));
  });
}

function cutOf(expression: Node[]): Cut {
  const nodes = bare(expression);
  const [first, second] = nodes;
  if (nodes.at(-2)?.text === '::' && nodes.at(-1)!.text === 'date') return 'date';
  if (nodes.length !== 2 || !second!.inner) return undefined;
  if (first!.text === 'date_trunc') return /second/.test(second!.inner[0]?.text ?? '') ? undefined : 'unit';
  const format = /^(date_format|to_char)$/.test(first!.text) && second!.inner.at(-1)?.text;
  // A format with seconds cuts nothing, and one that is no literal cannot be judged.
  if (format) return /%[str]|ss|^[^'"]/.test(format) ? undefined : 'unit';
  const isCast = /^(cast|convert)$/.test(first!.text) && second!.inner.at(-1)?.text === 'date';
  return isCast || first!.text === 'date' ? 'date' : undefined;
}

/** Certain to have its time of day. */
const isUncut = (nodes: Node[]): boolean =>
  nodes.every(
    ({ text, inner }, at) =>
      text !== 'date' &&
      (!inner || (isUncut(inner) && (!/^\w/.test(nodes[at - 1]?.text ?? '') || KEEPS_TIME.test(nodes[at - 1]!.text)))),
  );

/** The names in a column's expression, without tables, functions and casts. */
const namesOf = ({ column }: Condition): string =>
  wordsOf(column)
    .filter((word, at, all) => !/^(\.|\(\)|::|as)$/.test(word) && !/^(\.|\(\))$/.test(all[at + 1] ?? ''))
    .filter((word, at) => at === 0 || word !== 'date')
    .join()
    .replaceAll(/["`]/g, '');

function faultOfEnds(from: Condition, to: Condition): string | undefined {
  const advice = from.cut === 'date' ? RIGHT_DATES : RIGHT_FORM;
  if (from.isInclusive && to.isInclusive && !holds(to.bound, '-'))
    return `includes both :from and :to, so two runs would send one row. ${advice}`;
  if (!from.isInclusive && !to.isInclusive && !holds(to.bound, '+') && !holds(from.bound, '-'))
    return `leaves out both :from and :to, so a row at that time would never be sent. ${advice}`;
  const isExact = ({ bound, cut, isUntyped }: Condition) => isUncut(bound) && !(isUntyped && cut);
  if ((cutOf(from.bound) && isExact(to)) || (cutOf(to.bound) && isExact(from)))
    return `cuts only one of :from and :to, so runs would lose or repeat rows. ${RIGHT_FORM}, or cut both alike`;
  return undefined;
}

/** A day must be over before it is sent. */
function faultOfCutColumn(to: Condition, cut: Cut): string | undefined {
  const isCutToo = to.isUntyped && cut === 'date';
  const isEarly = isCutToo || cutOf(to.bound) ? to.isInclusive : isUncut(to.bound);
  if (!cut || !isEarly || holds(to.bound, '-') || holds(to.bound, 'date_sub')) return undefined;
  return cut === 'date'
    ? `would send a date's rows before that day is over, and never send its later rows. ${RIGHT_DATES}`
    : `cuts its column's time, so later rows with that time would never be sent. ${RIGHT_FORM} on the column itself`;
}

/** Each `:from` with the `:to`s that may close it. */
function pairsOf(conditions: Condition[]): { from: Condition; tos: Condition[] }[] {
  const named = (name: string) => conditions.filter((one) => one.name === name);
  const ends = named(':to').map((to) => ({ to, names: namesOf(to), words: wordsOf(to.column).join() }));
  return named(':from').map((from) => {
    const [names, words, { select, clause }] = [namesOf(from), wordsOf(from.column).join(), from.place];
    const alike = ends.filter(
      (end) => end.names === names && (end.to.place.clause === 'select') === (clause === 'select'),
    );
    const near = alike.filter(({ to }) => to.place.select === select);
    const choices = [near.filter((end) => end.words === words), near, alike];
    return { from, tos: choices.find(({ length }) => length > 0)?.map(({ to }) => to) ?? [] };
  });
}

/** Whether an arm of a UNION, or a branch of an OR, has one of `starts` and no `:to` over it. */
function hasOpenEnd(nodes: Node[], starts: Set<Node>): boolean {
  const hasStart = (some: Node[]): boolean => some.some((node) => starts.has(node) || hasStart(node.inner ?? []));
  function isOpen(parts: Node[][], descend: (only: Node[]) => boolean): boolean {
    const [only, other] = parts.filter((part) => holds(part, ':to'));
    return hasStart(parts.flat()) && (!only || (!other && descend(only)));
  }
  const isOpenBranch = (branch: Node[]) =>
    isOpen(
      branch.map((node) => [node]),
      ([node]) => hasOpenEnd(node!.inner ?? [], starts),
    );
  // Any arm may read the common tables.
  if (nodes[0]?.text === 'with' && holds(splitAt(nodes, /^select$/)[0]!, ':to')) return false;
  return splitAt(nodes, /^union$/).some((arm) =>
    isOpen(splitAt(arm, /^(select|where|group|having|order|on)$/), (clause) =>
      splitAt(clause, /^or$/).some(isOpenBranch),
    ),
  );
}

export function faultOfWindow(query: string, dialect: Dialect): string | undefined {
  const tree = treeOf(query, dialect);
  if (!holds(tree, ':from')) return undefined;
  const terms = termsIn(tree);
  for (const { term } of terms) {
    const at = term.findIndex(({ text }) => text === 'between');
    if (at >= 0 && holds(term.slice(at), ':from')) {
      const advice = term.slice(at).some((node) => holds([node], 'date')) ? RIGHT_DATES : RIGHT_FORM;
      return `has BETWEEN, which includes both ends, so two runs would send one row. ${advice}`;
    }
  }
  const pairs = pairsOf(conditionsOf(tree, dialect));
  const isOnlyShown = terms.every(
    ({ term, place }) =>
      !term.some(({ text }) => text === ':to') || (place.clause === 'select' && tree.includes(place.select[0]!)),
  );
  const starts = new Set(pairs.flatMap(({ from }) => (from.place.clause === 'select' ? [] : from.bound)));
  if (!holds(tree, ':to') || (isOnlyShown && starts.size > 0) || hasOpenEnd(tree, starts))
    return `has a condition with :from and no :to, so runs would repeat rows. ${RIGHT_FORM}`;
  const swapped = query.replaceAll(/:(from|to)\b/gi, (bound) => (bound.length > ':to'.length ? ':to' : ':from'));
  if (pairs.length === 0 && pairsOf(conditionsOf(treeOf(swapped, dialect), dialect)).some(({ tos }) => tos.length > 0))
    return `has :from and :to the wrong way round, so it would find no rows. ${RIGHT_FORM}`;
  for (const { from, tos } of pairs) {
    const faults = tos.map((to) => faultOfEnds(from, to) ?? faultOfCutColumn(to, to.cut));
    if (faults.length > 0 && faults.every(Boolean)) return faults[0];
  }
  const limit = /^(limit (?!all|null)|fetch (first|next)$|offset [1-9])/;
  if (tree.some((_, at) => limit.test(`${keywordAt(tree, at)} ${tree[at + 1]?.text}`)))
    return 'has LIMIT, FETCH or OFFSET, so the other rows of a window would never be sent. Remove it, or put it in a subquery if you mean to drop them';
  return undefined;
}

export function isSortedWithoutLimit(query: string, dialect: Dialect): boolean {
  const tree = treeOf(query, dialect);
  const words = tree.map((_, at) => keywordAt(tree, at));
  return words.includes('order') && !words.includes('limit') && !words.includes('fetch');
}

export const includesTo = (query: string, dialect: Dialect): boolean =>
  conditionsOf(treeOf(query, dialect), dialect).some(({ name, isInclusive }) => name === ':to' && isInclusive);

/** Only the database knows which columns are dates. Each `probe` selects a column that would have this `fault` as one. */
export function faultsIfDates(query: string, dialect: Dialect): { probe: string; fault: string }[] {
  const tree = treeOf(query, dialect);
  const textOf = (nodes: Node[]) => query.slice(nodes[0]?.start ?? 0, nodes.at(-1)?.end ?? 0);
  const upTo = (nodes: Node[], keyword: RegExp) => splitAt(nodes, keyword)[0]!;
  const common = tree[0]?.text === 'with' ? textOf(upTo(tree, /^select$/)) : '';
  return pairsOf(conditionsOf(tree, dialect)).flatMap(({ tos }) => {
    const faults = tos.map((to) => faultOfCutColumn(to, 'date'));
    if (faults.length === 0 || !faults.every(Boolean)) return [];
    const { column, place } = tos[0]!;
    const tables = upTo(place.select.slice(upTo(place.select, /^from$/).length + 1), CLAUSE);
    const probe = `${common} select ${textOf(column)} from ${textOf(tables)}`;
    return {
      probe: withMarkers(probe, dialect, () => 'now()').text,
      fault: `compares the date ${textOf(column)} with :to. It ${faults[0]}`,
    };
  });
}
