import { QuaysideError } from '../domain/failures.js';
import { readablePath } from '../domain/remote-paths.js';
import type { DownloadSink } from './contracts/place.js';

/** Leaves out the first bytes, which the sink has had already. It is for a download that cannot start after them. */
export function skipping(bytes: number, sink: DownloadSink): DownloadSink {
  if (bytes === 0) return sink;
  let left = bytes;
  return (chunks) => {
    const rest = chunks.flatMap((chunk) => {
      const part = chunk.subarray(left);
      left -= chunk.length - part.length;
      return part.length > 0 ? [part] : [];
    });
    return rest.length > 0 ? sink(rest) : undefined;
  };
}

export const notSteady = (path: string, what: string): QuaysideError =>
  new QuaysideError('FileNotSteady', `${readablePath(path)} ${what}. The partner may still be writing it.`);
