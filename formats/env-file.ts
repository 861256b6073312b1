import { QuaysideError } from '../domain/failures.js';

const BLANK_OR_COMMENT = /[ \t]*(#.*)?(\n|$)/y;
const NAME = /[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=/y;
const QUOTED = /[ \t]*(?:"([^"]*)"|'([^']*)')(?:[ \t]+#.*|[ \t]*)(?:\n|$)/y;
const BARE = /(?![ \t]*["'])(.*?)(?:[ \t]+#[ \t].*)?(?:\n|$)/y;

/**
 * Reads a `.env` file. Node's parser and dotenv both cut `p#w` to `p`, and a cut password is a refused login. Here a
 * comment after a bare value needs a space on each side of its `#`, and a value that could be read two ways is refused.
 */
export function parseEnvFile(fileText: string, fileName = '.env'): Map<string, string> {
  const text = fileText.replace(/\r\n?/g, '\n');
  const values = new Map<string, string>();
  let position = 0;

  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = position;
    const match = pattern.exec(text);
    if (match) position = pattern.lastIndex;
    return match;
  }

  while (position < text.length) {
    if (take(BLANK_OR_COMMENT)) continue;
    const lineStart = position;
    const refuse = (cause: string): never => {
      throw new QuaysideError(
        'BadConfiguration',
        `${fileName}, line ${text.slice(0, lineStart).split('\n').length}: ${cause}`,
      );
    };
    const name = take(NAME)?.[1] ?? refuse('expected NAME=value.');
    const quoted = take(QUOTED);
    const bare = quoted ? undefined : take(BARE)?.[1];
    if (bare !== undefined && /[ \t]#/.test(bare))
      refuse(`is the # in ${name} part of its value, or a comment? Put the value in quotes.`);
    const value = quoted?.[1] ?? quoted?.[2] ?? bare?.trim();
    values.set(
      name,
      value ?? refuse(`the quotes around ${name} do not enclose its whole value. Use the other kind of quote.`),
    );
  }
  return values;
}
