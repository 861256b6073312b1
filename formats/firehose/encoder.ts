import { normalizeEncoding } from '@exodus/bytes/encoding-lite.js';
import { createMultibyteDecoder, createMultibyteEncoder } from '@exodus/bytes/multi-byte.js';
import { createSinglebyteEncoder } from '@exodus/bytes/single-byte.js';
import { Refusal } from './value-writer.js';

const MULTI_BYTE = ['shift_jis', 'euc-jp', 'euc-kr', 'gbk', 'gb18030', 'big5'];
/** Browsers read each of these as the Windows encoding that extends it. A partner's program may not. */
const NARROWER: Record<string, string> = {
  'windows-1252': 'iso-8859-1',
  'windows-1254': 'iso-8859-9',
  'windows-874': 'iso-8859-11',
};

/** The usual name of an encoding that can be written. */
export function encodingNamed(label: string): string | undefined {
  const name = normalizeEncoding(label.replace(/^latin-/i, 'latin'));
  if (!name || ['replacement', 'x-user-defined', 'iso-2022-jp'].includes(name)) return undefined;
  if (/ascii|ansi/i.test(label)) return 'ascii';
  return label.includes(name.replace('windows-', '')) ? name : (NARROWER[name] ?? name);
}

export class UnknownCharacter extends Refusal {
  constructor(
    readonly character: string,
    encoding: string,
  ) {
    super(`has the character ${codeOf(character)}, which ${encoding} cannot hold`);
  }
}

export const codeOf = (character: string): string =>
  `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, '0')}`;

export function requireXmlCharacters(text: string): void {
  const [control] = /[^\t\n\r -\uFFFD]/.exec(text) ?? [];
  if (control) throw new Refusal(`has the control character ${codeOf(control)}, which a workbook cannot hold`);
}

const encoders = new Map<string, Encoder>();

/** Turns UTF-8 into another encoding, and never replaces a character. */
export class Encoder {
  private readonly known: (Uint8Array | undefined)[] = Array.from({ length: 0x1_00_00 });
  private readonly keepsAscii: boolean;

  private constructor(private readonly name: string) {
    this.keepsAscii = !name.startsWith('utf-16');
  }

  /** UTF-8 needs none. */
  static of(label: string | undefined): Encoder | undefined {
    const name = label === undefined ? 'utf-8' : encodingNamed(label)!;
    if (name !== 'utf-8' && !encoders.has(name)) encoders.set(name, new Encoder(name));
    return encoders.get(name);
  }

  /** Works in place, and needs twice the text's length free after it. Returns the new end. */
  encode(text: Buffer, start: number, end: number): number {
    const { known, keepsAscii } = this;
    if (keepsAscii) while (start < end && text[start]! < 0x80) start++;
    if (start === end) return end;
    let to = end;
    for (let at = start; at < end;) {
      let code = text[at++]!;
      if (code < 0x80 && keepsAscii) {
        text[to++] = code;
        continue;
      }
      if (code >= 0x80) {
        let more = code < 0xe0 ? 1 : code < 0xf0 ? 2 : 3;
        for (code &= 0x3f >> more; more > 0; more--) code = (code << 6) | (text[at++]! & 0x3f);
      }
      const bytes = code < known.length ? (known[code] ??= this.bytesOf(code)) : this.bytesOf(code);
      for (let index = 0; index < bytes.length; index++) text[to++] = bytes[index]!;
    }
    text.copyWithin(start, end, to);
    return start + to - end;
  }

  private bytesOf(code: number): Uint8Array {
    const character = String.fromCodePoint(code);
    const bytes = exactBytes(this.name, character);
    if (bytes) return new Uint8Array(bytes);
    throw new UnknownCharacter(character, this.name);
  }
}

function exactBytes(encoding: string, character: string): Uint8Array | undefined {
  if (encoding === 'utf-16le') return Buffer.from(character, 'utf16le');
  if (encoding === 'utf-16be') return Buffer.from(character, 'utf16le').swap16();
  // The library gives the unassigned bytes of a Windows encoding to control characters.
  if (encoding === 'ascii' || (encoding.startsWith('windows') && character < '\xa0')) return undefined;
  try {
    if (!MULTI_BYTE.includes(encoding)) return createSinglebyteEncoder(encoding)(character);
    // These encoders write some characters as others that look alike, such as ¥ as a backslash.
    const bytes = createMultibyteEncoder(encoding)(character);
    return createMultibyteDecoder(encoding)(bytes) === character ? bytes : undefined;
  } catch {
    return undefined;
  }
}

export function encodeText(text: string, label: string | undefined): Buffer {
  const bytes = Buffer.alloc(3 * Buffer.byteLength(text));
  const end = bytes.write(text);
  return bytes.subarray(0, Encoder.of(label)?.encode(bytes, 0, end) ?? end);
}
