import { quoted } from '../../domain/text.js';
import * as ascii from '../ascii.js';
import { LIMITS, tooDeep, tooLong, unreadable } from '../limits.js';
import { FALSE, Literal, NULL, TRUE, type Fields, type Value } from '../values/value.js';

const { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, CR, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE, TAB } =
  ascii;

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORDS = [TRUE, FALSE, NULL];
/** Enough to hold any word or sign, so that one cut by a chunk's end is never taken for a fault. */
const LOOKAHEAD = 8;
const NEEDS_MORE = new Error('needs more text');

/** Reads JSON a value at a time from chunks of text. It keeps each number's digits and each object's order. */
export class JsonParser {
  line = 1;
  /** Why the last value is not a valid record. */
  damage: string | undefined;
  private at = 0;

  constructor(
    private text: string,
    private chunks?: Iterator<string, void>,
  ) {}

  /** The next character that is not white space, or the empty string at the end. */
  peek(): string {
    for (this.skipSpace(); this.at === this.text.length && this.chunks; this.skipSpace()) this.readMore();
    return this.text.charAt(this.at);
  }

  takeIf(character: string): boolean {
    if (this.peek() !== character) return false;
    this.at++;
    return true;
  }

  take(character: string): void {
    if (!this.takeIf(character)) throw this.unexpected(`"${character}"`);
  }

  value(depth = 0): Value {
    for (;;) {
      const { at, line } = this;
      this.damage = undefined;
      try {
        return this.parse(depth);
      } catch (error) {
        if (error !== NEEDS_MORE) throw error;
        [this.at, this.line] = [at, line];
        this.readMore();
      }
    }
  }

  unexpected(expected: string): Error {
    const found = this.text.slice(this.at, this.at + 20).replace(/[\r\n].*/s, '');
    const cause = this.at >= this.text.length ? 'it ends early, and may be cut short' : `found ${quoted(found)}`;
    return unreadable(`the JSON is not valid: expected ${expected}, but ${cause}.`, this.line);
  }

  private parse(depth: number): Value {
    const code = this.skipSpace();
    if (code === QUOTE) return this.string();
    if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (depth >= LIMITS.nesting) throw tooDeep(this.line);
      this.at++;
      return code === OPEN_OBJECT ? this.object(depth + 1) : this.array(depth + 1);
    }
    const { text, at } = this;
    NUMBER.lastIndex = at;
    const literal = NUMBER.test(text)
      ? new Literal(text.slice(at, NUMBER.lastIndex))
      : (WORDS.find((word) => text.startsWith(word.text, at)) ?? this.fail('a value'));
    this.at += literal.text.length;
    if (this.chunks && this.at + LOOKAHEAD > text.length) throw NEEDS_MORE;
    return literal;
  }

  private object(depth: number): Fields {
    const fields: Fields = new Map();
    if (this.skipSpace() !== CLOSE_OBJECT) {
      for (; ; this.at++) {
        if (this.skipSpace() !== QUOTE) this.fail('a name in double quotes');
        const name = this.string();
        if (this.skipSpace() !== COLON) this.fail('":"');
        this.at++;
        const { size } = fields;
        if (fields.set(name, this.parse(depth)).size === size)
          this.damage = `an object has the name ${quoted(name)} twice`;
        if (this.skipSpace() !== COMMA) break;
      }
      if (this.skipSpace() !== CLOSE_OBJECT) this.fail('"," or "}"');
    }
    this.at++;
    return fields;
  }

  private array(depth: number): Value[] {
    const items: Value[] = [];
    if (this.skipSpace() !== CLOSE_ARRAY) {
      for (items.push(this.parse(depth)); this.skipSpace() === COMMA; items.push(this.parse(depth))) this.at++;
      if (this.skipSpace() !== CLOSE_ARRAY) this.fail('"," or "]"');
    }
    this.at++;
    return items;
  }

  private string(): string {
    const { text, at: start } = this;
    let isPlain = true;
    let at = start + 1;
    for (; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code === QUOTE) break;
      if (code < SPACE)
        throw unreadable('the JSON is not valid: a string contains a line break or a control character.', this.line);
      if (code === BACKSLASH) [isPlain, at] = [false, at + 1];
    }
    this.at = at + 1;
    if (at >= text.length) this.fail('a closing quote');
    if (isPlain) return text.slice(start + 1, at);
    try {
      return JSON.parse(text.slice(start, at + 1)) as string;
    } catch {
      throw unreadable('the JSON is not valid: a string contains an invalid backslash escape.', this.line);
    }
  }

  /** Gives the code of the character that it stops at, or -1. */
  private skipSpace(): number {
    const { text } = this;
    for (; this.at < text.length; this.at++) {
      const code = text.charCodeAt(this.at);
      if (code === LF) this.line++;
      else if (code !== SPACE && code !== CR && code !== TAB) return code;
    }
    return -1;
  }

  private fail(expected: string): never {
    throw this.chunks && this.at + LOOKAHEAD > this.text.length ? NEEDS_MORE : this.unexpected(expected);
  }

  /** At least doubles an unfinished value, so that parsing it again stays linear. */
  private readMore(): void {
    const parts = [this.text.slice(this.at)];
    let length = this.text.length - this.at;
    if (length > LIMITS.recordBytes) throw tooLong(this.line);
    for (const wanted = Math.min(2 * length, LIMITS.recordBytes); length <= wanted && this.chunks;) {
      const { value: chunk } = this.chunks.next();
      if (chunk === undefined) this.chunks = undefined;
      else parts.push(chunk);
      length += chunk?.length ?? 0;
    }
    [this.text, this.at] = [parts.join(''), 0];
  }
}

/** For an object that we wrote ourselves. Typing and wrapping may have made it deeper than a file may be. */
export const parseRecord = (json: string): Fields => new JsonParser(json).value(-LIMITS.nesting) as Fields;
