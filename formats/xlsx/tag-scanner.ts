import * as ascii from '../ascii.js';
import { ByteWindow } from '../byte-window.js';
import { LIMITS, unreadable } from '../limits.js';
import { utf8Chunks } from '../text-chunks.js';

const { APOSTROPHE, COLON, CR, QUOTE, SPACE } = ascii;

const LESS_THAN = 0x3c;
const GREATER_THAN = 0x3e;
const SLASH = 0x2f;
const EQUALS = 0x3d;
const AMPERSAND = 0x26;
const EXCLAMATION_MARK = 0x21;
const QUESTION_MARK = 0x3f;
/** How each thing that is neither a tag nor plain text starts and ends. */
const SPECIAL_SECTIONS = [
  ['<![CDATA[', ']]>'],
  ['<!--', '-->'],
  ['<?', '?>'],
] as const;
const ENTITIES = new Map(Object.entries({ '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&apos;': "'" }));

export const damaged = (cause: string): Error =>
  unreadable(`the workbook is damaged: ${cause}. Ask the partner to send it again.`);

/** Gives `work` a scanner for one XML part of a workbook. */
export function withTags<T>(path: string, work: (tags: TagScanner) => T): T {
  const chunks = utf8Chunks(path);
  try {
    return work(new TagScanner(chunks));
  } finally {
    chunks.return();
  }
}

/**
 * Steps from tag to tag. A sheet is mostly tags, and a general XML parser spends most of its time on making objects of
 * their attributes: here only what is asked for becomes a string.
 */
export class TagScanner extends ByteWindow {
  /** Without its namespace prefix. An empty element opens and then closes. */
  name = '';
  isOpening = false;
  private isEmpty = false;
  private readonly openNames: string[] = [];
  /** The text before the tag: the part before the last comment or CDATA section, and the position of the rest. */
  private earlierText = '';
  private textStart = 0;
  private textEnd = 0;
  /** For each attribute, where its name starts and ends, and where its value does. */
  private readonly places: number[] = [];
  private placeCount = 0;

  /** Moves to the next tag, if there is one. */
  next(): boolean {
    this.earlierText = '';
    if (this.isEmpty) {
      this.isEmpty = this.isOpening = false;
      this.textStart = this.textEnd;
      return true;
    }
    while (!this.scanTag()) {
      if (!this.isLastChunk) this.readMore();
      else if (this.openNames.length > 0) throw damaged('a part of it is cut short');
      else return false;
    }
    if (this.isEmpty) return true;
    if (!this.isOpening) {
      if (this.openNames.pop() !== this.name) throw damaged('its tags do not match');
    } else if (this.openNames.push(this.name) > LIMITS.nesting) throw damaged('its tags are nested too deep');
    return true;
  }

  /** What stands between the last tag and this one. */
  text(): string {
    return this.earlierText + this.unescaped(this.textStart, this.textEnd);
  }

  /** For a name of one letter, as all of a cell's are. */
  attribute(letter: 'r' | 's' | 't'): string | undefined {
    const { places } = this;
    for (let at = 0; at < this.placeCount; at += 4)
      if (this.bytes[places[at]!] === letter.charCodeAt(0) && places[at + 1] === places[at]! + 1)
        return this.unescaped(places[at + 2]!, places[at + 3]!);
    return undefined;
  }

  attributes(): Record<string, string> {
    const { places } = this;
    const all: Record<string, string> = {};
    for (let at = 0; at < this.placeCount; at += 4)
      all[this.decode(places[at]!, places[at + 1]!)] = this.unescaped(places[at + 2]!, places[at + 3]!);
    return all;
  }

  protected tooLong(): Error {
    return unreadable(`a cell is longer than ${LIMITS.recordBytes / 1e6} MB, which is the limit.`);
  }

  /** False if the tag may go on in text that is still to be read. */
  private scanTag(): boolean {
    const { bytes, end, places } = this;
    let at = this.position;
    for (;;) {
      while (at < end && bytes[at] !== LESS_THAN) at++;
      if (at >= end) return false;
      if (bytes[at + 1] !== EXCLAMATION_MARK && bytes[at + 1] !== QUESTION_MARK) break;
      if (!this.skipSpecialSection(at)) return false;
      at = this.position;
    }
    this.textStart = this.position;
    this.textEnd = at++;
    const isOpening = bytes[at] !== SLASH;
    if (!isOpening) at++;
    let nameStart = at;
    for (let byte; (byte = bytes[at]!) > SPACE && byte !== GREATER_THAN && byte !== SLASH; at++)
      if (byte === COLON) nameStart = at + 1;
    const nameEnd = at;
    let count = 0;
    for (; at < end && bytes[at] !== GREATER_THAN; at++) {
      if (bytes[at]! <= SPACE || bytes[at] === SLASH) continue;
      places[count++] = at;
      while (bytes[at]! > SPACE && bytes[at] !== EQUALS) at++;
      places[count++] = at;
      while (at < end && (bytes[at] === EQUALS || bytes[at]! <= SPACE)) at++;
      const quote = bytes[at];
      if (at < end && quote !== QUOTE && quote !== APOSTROPHE) throw damaged('an attribute has no quotes');
      places[count++] = ++at;
      while (at < end && bytes[at] !== quote) at++;
      places[count++] = at;
    }
    if (at >= end) return false;
    this.name = nameEnd === nameStart + 1 ? String.fromCharCode(bytes[nameStart]!) : this.decode(nameStart, nameEnd);
    this.isOpening = isOpening;
    this.isEmpty = isOpening && bytes[at - 1] === SLASH;
    this.placeCount = count;
    this.position = at + 1;
    return true;
  }

  private skipSpecialSection(start: number): boolean {
    const rest = this.bytes.subarray(start, this.end);
    const aside = SPECIAL_SECTIONS.find(([opening]) => opening.startsWith(rest.toString('latin1', 0, opening.length)));
    if (!aside) throw damaged('it declares a document type');
    const [opening, closing] = aside;
    const length = rest.indexOf(closing, opening.length);
    if (length < 0) return false;
    this.earlierText += this.unescaped(this.position, start);
    if (aside === SPECIAL_SECTIONS[0]) this.earlierText += withLineFeeds(rest.toString('utf8', opening.length, length));
    if (this.earlierText.length > LIMITS.recordBytes) throw this.tooLong();
    this.position = start + length + closing.length;
    return true;
  }

  private unescaped(start: number, end: number): string {
    const { bytes } = this;
    const text = this.decode(start, end);
    for (let at = start; at < end; at++)
      if (bytes[at] === AMPERSAND || bytes[at] === CR) return withLineFeeds(text).replace(/&[#\w]*;?/g, characterOf);
    return text;
  }
}

const withLineFeeds = (text: string): string => text.replace(/\r\n?/g, '\n');

function characterOf(entity: string): string {
  const code = Number(/^&#(\d+|x[\da-fA-F]+);$/.exec(entity)?.[1]?.replace('x', '0x'));
  const character = code <= 0x10_ffff ? String.fromCodePoint(code) : ENTITIES.get(entity);
  if (character === undefined) throw damaged('it contains an invalid XML entity');
  return character;
}
