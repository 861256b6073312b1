import type { Failure } from '../failures.js';
import { counted } from '../quantities.js';

export interface Shrinkage {
  before: number;
  after: number;
  deleted: number;
}

/** In a smaller feed, a share says too little. */
const LEAST_FOR_A_SHARE = 10;

/** Why a version must be held, if it must. Only `100%` lets a feed be emptied unasked. */
export function tooManyDeletions(
  feed: string,
  { before, after, deleted }: Shrinkage,
  limit: number | string = '50%',
): Failure | undefined {
  const percent = typeof limit === 'string' ? parseFloat(limit) : undefined;
  if (deleted === 0 || percent === 100) return undefined;
  const isOver =
    percent === undefined ? deleted > Number(limit) : before >= LEAST_FOR_A_SHARE && deleted * 100 > before * percent;
  if (!isOver && after > 0) return undefined;
  const harm =
    after === 0
      ? `empty the feed of its ${counted(before, 'record')}`
      : `delete ${deleted} of ${counted(before, 'record')}, and \`max_deletions\` is ${limit}`;
  return {
    type: 'TooManyDeletions',
    message: `This version would ${harm}. It is kept, and not loaded. If it is right, run \`quayside replay ${feed} --allow-deletions\`.`,
  };
}
