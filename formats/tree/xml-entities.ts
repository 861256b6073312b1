import { quoted } from '../../domain/feed/names.js';
import { LIMITS, unreadable } from '../limits.js';

/** Comments and quoted text are matched too, so that nothing within them is taken for a declaration. */
const DECLARATION = /<!--[^]*?(?:-->|$)|<!ENTITY\s+([^\s%"'>]+)\s+("[^"]*"|'[^']*')?|"[^"]*"|'[^']*'/g;
const CHARACTER = /&#(\d{1,7}|x[\da-fA-F]{1,6});/g;
const REFERENCE = /&([^&;\s]+);/g;

/**
 * Adds the entities that a document type declares to `entities`, a parser's table of them. Each is worked out when it
 * is first used, and only if it is plain text. `onUse` is told of every expansion's length, and may throw.
 */
export function declareEntities(
  doctype: string,
  entities: Record<string, string>,
  onUse: (characters: number) => void,
): void {
  let depth = 0;

  function expand(name: string, literal: string | undefined): string {
    const refuse = (cause: string) =>
      unreadable(
        `its XML entity ${quoted(name)} ${cause}. Only entities of plain text are expanded: have it written out.`,
      );
    if (literal === undefined) throw refuse('stands for another file, which is never fetched');
    const text = withCharacters(literal.slice(1, -1));
    if (text.includes('<')) throw refuse('holds markup');
    if (++depth > LIMITS.nesting)
      throw refuse(`refers to itself, or is nested more than ${LIMITS.nesting} levels deep`);
    const expanded = text.replace(REFERENCE, (reference, inner: string) => {
      const found = inner.startsWith('#') ? withCharacters(reference) : entities[inner];
      if (typeof found !== 'string') throw refuse(`refers to ${quoted(reference)}, which is not declared`);
      return found;
    });
    depth--;
    return expanded;
  }

  for (const [, name, literal] of doctype.matchAll(DECLARATION)) {
    // The first declaration of a name stands.
    if (name === undefined || name in entities) continue;
    let text: string | undefined;
    Object.defineProperty(entities, name, {
      get() {
        text ??= expand(name, literal);
        onUse(text.length);
        return text;
      },
    });
  }
}

const withCharacters = (text: string): string =>
  text.replace(CHARACTER, (reference, digits: string) => {
    const code = Number(digits.replace('x', '0x'));
    if (code > 0x10_ffff || (code < 0x20 && ![9, 10, 13].includes(code)) || (code >= 0xd800 && code < 0xe000))
      throw unreadable(`the XML is not well formed: ${reference} stands for no character that XML allows.`);
    return String.fromCodePoint(code);
  });
