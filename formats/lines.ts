import { StringDecoder } from 'node:string_decoder';
import { fileChunks } from './file-chunks.js';

/** Splits at line feeds. */
export function* linesOf(chunks: Iterable<string>, longest = Infinity, tooLong?: () => Error): Generator<string, void> {
  let rest = '';
  for (const chunk of chunks) {
    const lines = chunk.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield* lines;
    if (rest.length > longest && tooLong) throw tooLong();
  }
  if (rest !== '') yield rest;
}

/** For the files that we wrote ourselves. */
export const fileLines = (path: string): Generator<string, void> => linesOf(decoded(path));

function* decoded(path: string): Generator<string> {
  const decoder = new StringDecoder();
  for (const chunk of fileChunks(path, 1 << 16)) yield decoder.write(chunk);
}
