/**
 * A digest is the sum of its rows' hashes, modulo 2^64, in hexadecimal. Files that hold the same rows, however they are
 * cut and ordered, therefore have the same sum.
 */

/** Bounds the search at 65,536 sums. */
const MOST_CHOICES = 16;

export const digestOf = (sum: bigint): string => BigInt.asUintN(64, sum).toString(16);
const valueOf = (digest: string): bigint => BigInt(`0x${digest}`);

export const sumOfDigests = (digests: string[]): string =>
  digestOf(digests.reduce((sum, digest) => sum + valueOf(digest), 0n));

/**
 * The files that together hold exactly the rows of `target`, if some do. Give the largest first: among many, it tries
 * a few large ones, and all but a few small ones.
 */
export function filesHolding<File extends { digest: string }>(files: File[], target: string): File[] | undefined {
  const chosen = subsetWithSum(files.slice(0, MOST_CHOICES), valueOf(target));
  if (chosen) return chosen;
  const total = valueOf(sumOfDigests(files.map(({ digest }) => digest)));
  const others = subsetWithSum(files.slice(-MOST_CHOICES), total - valueOf(target));
  return others && files.filter((file) => !others.includes(file));
}

function subsetWithSum<File extends { digest: string }>(files: File[], target: bigint): File[] | undefined {
  // The bits of an index say which files are in its sum.
  const sums = new BigUint64Array(2 ** files.length);
  for (const [place, { digest }] of files.entries()) {
    const [bit, value] = [1 << place, valueOf(digest)];
    for (let index = 0; index < bit; index++) sums[bit + index] = sums[index]! + value;
  }
  const index = sums.indexOf(BigInt.asUintN(64, target));
  return index < 0 ? undefined : files.filter((_, place) => index & (1 << place));
}
