import { SaxesParser } from 'saxes';
import { quoted } from '../../domain/text.js';
import { fileStart } from '../file-chunks.js';
import { LIMITS, tooDeep, tooLong, unreadable } from '../limits.js';

/** Comments and quoted text are matched too, so that nothing within them is taken for a declaration. */
const DECLARATION = /<!--[^]*?(?:-->|$)|<!ENTITY\s+([^\s%"'>]+)\s+("[^"]*"|'[^']*')?|"[^"]*"|'[^']*'/g;
const CHARACTER = /&#(\d{1,7}|x[\da-fA-F]{1,6});/g;
const REFERENCE = /&([^&;\s]+);/g;

interface XmlHandlers {
  open(name: string, attributes: Record<string, string>, line: number): void;
  close(name: string): void;
  text?(text: string, isCdata: boolean): void;
}

const ADVICE: [cause: RegExp, advice: string][] = [
  [/character entity|disallowed character$/, ' XML allows no control characters, even as &#1;.'],
  [/entity/, ' An & must be written &amp;, and XML has no &nbsp;.'],
];

/** Streams well-formed XML. Nothing that a document names is ever fetched. */
export function parseXml(chunks: Iterable<string>, handlers: XmlHandlers): void {
  const parser = new SaxesParser();
  let depth = 0;
  let sinceElement = 0;
  let isStarted = false;
  let [read, expanded] = [0, 0];
  parser.on('doctype', (doctype) =>
    declareEntities(doctype, parser.ENTITIES, (characters) => {
      [sinceElement, expanded] = [sinceElement + characters, expanded + characters];
      if (sinceElement <= LIMITS.recordBytes && expanded <= Math.max(LIMITS.recordBytes, read * LIMITS.inflationRatio))
        return;
      throw unreadable(
        `its XML entities expand to more than the limit: ${LIMITS.recordBytes / 1e6} MB in one element, and ` +
          `${LIMITS.inflationRatio} times the file's size in all. Ask the partner to replace the entities with their text.`,
        parser.line,
      );
    }),
  );
  parser.on('opentag', ({ name, attributes }) => {
    if (++depth > LIMITS.nesting) throw tooDeep(parser.line);
    sinceElement = 0;
    handlers.open(name, attributes, parser.line);
  });
  parser.on('closetag', ({ name }) => {
    depth--;
    handlers.close(name);
  });
  if (handlers.text) {
    parser.on('text', (text) => handlers.text?.(text, false));
    parser.on('cdata', (text) => handlers.text?.(text, true));
  }
  parser.on('error', ({ message }) => {
    const cause = message.replace(/^\d+:\d+: /, '').replace(/\.$/, '');
    const [, advice = ''] = ADVICE.find(([pattern]) => pattern.test(cause)) ?? [];
    throw unreadable(`the XML is not well formed: ${cause.slice(0, 200)}.${advice}`, parser.line);
  });
  for (const chunk of chunks) {
    if (sinceElement > LIMITS.recordBytes) throw tooLong(parser.line);
    sinceElement += chunk.length;
    read += chunk.length;
    // Templates leave blank lines above the declaration, which XML forbids.
    const start = isStarted ? 0 : Math.max(0, chunk.search(/\S/));
    parser.line += chunk.slice(0, start).split('\n').length - 1;
    parser.write(chunk.slice(start));
    isStarted = true;
  }
  parser.close();
}

/**
 * Adds the entities that a document type declares to `entities`, a parser's table of them. Each is worked out when it
 * is first used, and only if it is plain text. `onUse` is told of every expansion's length, and may throw.
 */
function declareEntities(doctype: string, entities: Record<string, string>, onUse: (characters: number) => void): void {
  let depth = 0;

  function expand(name: string, literal: string | undefined): string {
    const refuse = (cause: string) =>
      unreadable(
        `its XML entity ${quoted(name)} ${cause}. Only entities of plain text are expanded. Ask the partner to replace the entity with its text.`,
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

/** A declaration that can be read as ASCII is not in UTF-16, whatever it says. */
export const declaredEncoding = (path: string): string | undefined =>
  /^\s*<\?xml[^>]*encoding=["'](?!utf-16)([\w.:-]+)/i.exec(fileStart(path).toString('latin1'))?.[1];
