import { isUtf8 } from 'node:buffer';
import { RAW_BYTE, RAW_BYTE_BASE } from '../domain/remote-paths.js';

/** A file's name or path, with every byte kept: see `RAW_BYTE`. */
export function nameOfBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return Array.from(bytes, (byte) => String.fromCharCode(byte < 0x80 ? byte : RAW_BYTE_BASE + byte)).join('');
}

/** The reverse of `nameOfBytes`. */
export function bytesOfName(path: string): Buffer {
  if (!RAW_BYTE.test(path)) return Buffer.from(path);
  return Buffer.concat(
    Array.from(path, (char) =>
      RAW_BYTE.test(char) ? Buffer.of(char.charCodeAt(0) - RAW_BYTE_BASE) : Buffer.from(char),
    ),
  );
}
