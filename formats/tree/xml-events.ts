import { SaxesParser } from 'saxes';
import { LIMITS, tooDeep, tooLong, unreadable } from '../limits.js';
import { declareEntities } from './xml-entities.js';

export interface XmlHandlers {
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
          `${LIMITS.inflationRatio} times the file's size in all. Have their text written out.`,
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
