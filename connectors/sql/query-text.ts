/** Reads just enough of a query to find `:from` and `:to` outside its strings and comments, and to refuse what is no SELECT. */

export type Dialect = 'postgres' | 'mysql';

export interface Placeholder {
  name: 'from' | 'to';
  /** It is one whole side of a comparison, so the other side can decide its type. */
  isCompared: boolean;
}

export interface Token {
  /** In lower case. */
  text: string;
  start: number;
  end: number;
}

const WORD = String.raw`[\w$\u0080-\uffff]`;
const COMMON = String.raw`::|:(?:from|to)(?!${WORD})|${WORD}+|[<>=!]+|\S`;
const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join('|'), 'gi');

const TOKENS: Record<Dialect, RegExp> = {
  postgres: anyOf(
    String.raw`--[^\r\n]*|/\*`,
    String.raw`e'(?:[^'\\]|\\[^]|'')*'|'[^']*'|"[^"]*"`,
    String.raw`(\$(?:[a-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$)[^]*?(?:\1|$)`,
    COMMON,
  ),
  mysql: anyOf(
    String.raw`(?:--(?=\s|$)|#)[^\n]*|/\*`,
    String.raw`'(?:[^'\\]|\\[^])*'|"(?:[^"\\]|\\[^])*"|\x60[^\x60]*\x60`,
    COMMON,
  ),
};

const MOST_DEPTH = 100;
const MOST_BOUNDS = 500;
const COMPARISON = /^(<|<=|>|>=|=|<>|!=|between)$/;
/** What may stand on the far side of a whole operand. */
const BOUNDARY = /^([(),]|(?!at$)[a-z]+|)$/;

/** Without comments and final semicolons. A comment that MySQL would execute is kept as the token `/*!`. */
export function tokensOf(query: string, dialect: Dialect): Token[] {
  const pattern = new RegExp(TOKENS[dialect]);
  const tokens: Token[] = [];
  for (let match; (match = pattern.exec(query));) {
    const [text, start] = [match[0].toLowerCase(), match.index];
    if (text === '/*') {
      if (dialect === 'mysql' && /^m?!/i.test(query.slice(start + 2, start + 4)))
        tokens.push({ text: '/*!', start, end: start });
      pattern.lastIndex = endOfComment(query, start, dialect);
    } else if (!text.startsWith('--') && !(dialect === 'mysql' && text.startsWith('#')))
      tokens.push({ text, start, end: pattern.lastIndex });
  }
  while (tokens.at(-1)?.text === ';') tokens.pop();
  return tokens;
}

/** Only PostgreSQL nests comments. */
function endOfComment(query: string, start: number, dialect: Dialect): number {
  const marks = dialect === 'postgres' ? /\/\*|\*\//g : /\*\//g;
  marks.lastIndex = start + 2;
  for (let depth = 1, mark; (mark = marks.exec(query));)
    if ((depth += mark[0] === '/*' ? 1 : -1) === 0) return marks.lastIndex;
  return query.length;
}

export function faultOfQuery(query: string, dialect: Dialect): string | undefined {
  const texts = tokensOf(query, dialect).map(({ text }) => text);
  const has = (word: string) => texts.some((text, index) => text === word && texts[index - 1] !== '.');
  if (query.includes('\0')) return 'must not hold a zero byte';
  if (has('/*!')) return 'must not hold a comment that starts with /*!, because MySQL executes it';
  if (!/^(select|with|values|table)$/.test(texts.find((text) => text !== '(') ?? ''))
    return 'must be a SELECT, because Quayside only reads';
  if (has("':from'") || has("':to'")) return 'has :from or :to in quotes, where it is only text. Remove the quotes';
  if (has(';')) return 'must be one statement';
  if (has('into')) return 'must not use INTO, because Quayside only reads';
  if (dialect === 'mysql' ? has('?') : texts.some((text) => /^\$\d+$/.test(text)))
    return 'can have no parameters but :from and :to';
  let depth = 0;
  if (texts.some((text) => (depth += Number(text === '(') - Number(text === ')')) > MOST_DEPTH))
    return `can have at most ${MOST_DEPTH} levels of parentheses`;
  if (texts.filter((text) => text === ':from' || text === ':to').length > MOST_BOUNDS)
    return `can have :from and :to at most ${MOST_BOUNDS} times`;
  return undefined;
}

export const hasBound = (query: string, dialect: Dialect, bound: ':from' | ':to'): boolean =>
  tokensOf(query, dialect).some(({ text }) => text === bound);

/** The query with the database's own marker for each `:from` and `:to`, and what those markers stand for. */
export function withMarkers(
  query: string,
  dialect: Dialect,
  markerOf: (placeholder: Placeholder, index: number) => string,
): { text: string; placeholders: Placeholder[] } {
  const tokens = tokensOf(query, dialect);
  const placeholders: Placeholder[] = [];
  let [text, copied] = ['', 0];
  for (const [index, token] of tokens.entries()) {
    if (token.text !== ':from' && token.text !== ':to') continue;
    const [before = '', after = ''] = [tokens[index - 1]?.text, tokens[index + 1]?.text];
    const placeholder: Placeholder = {
      name: token.text === ':from' ? 'from' : 'to',
      isCompared:
        (COMPARISON.test(before) && BOUNDARY.test(after)) || (BOUNDARY.test(before) && COMPARISON.test(after)),
    };
    text += `${query.slice(copied, token.start)} ${markerOf(placeholder, placeholders.length)}`;
    placeholders.push(placeholder);
    copied = token.end;
  }
  return { text: text + query.slice(copied, tokens.at(-1)?.end), placeholders };
}
