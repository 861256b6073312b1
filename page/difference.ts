/** The same stretch of two texts. Where they differ, one side may be empty. */
export interface Stretch {
  before: string;
  after: string;
  differs: boolean;
}

/** Beyond this, comparing word by word would make the page wait, and all that lies between the ends is marked. */
const MOST_WORD_PAIRS = 250_000;
/** A longer run of letters is compared letter by letter, so that one wrong character does not mark all of it. */
const WORD = /(?<![\p{L}\p{N}\p{M}])(?:\d{1,20}[.,]\d{1,20}|[\p{L}\p{N}\p{M}]{1,20})(?![\p{L}\p{N}\p{M}])|./gsu;

/** Splits two texts into what they share and what differs. */
export function difference(before: string, after: string): Stretch[] {
  const [one, other] = [before.match(WORD) ?? [], after.match(WORD) ?? []];
  const shortest = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < shortest && one[start] === other[start]) start++;
  while (start + end < shortest && one.at(-1 - end) === other.at(-1 - end)) end++;
  const [head, tail] = [one.slice(0, start).join(''), one.slice(one.length - end).join('')];
  const middle = align(one.slice(start, one.length - end), other.slice(start, other.length - end));

  const stretches: Stretch[] = [];
  for (const [left, right] of [[head, head], ...middle, [tail, tail]] as const) {
    const [last, differs] = [stretches.at(-1), left !== right];
    if (last?.differs === differs) Object.assign(last, { before: last.before + left, after: last.after + right });
    else if (left || right) stretches.push({ before: left, after: right, differs });
  }
  return stretches;
}

/** Pairs the words of a longest common subsequence with each other, and every other word with nothing. */
function* align(one: string[], other: string[]): Generator<[string, string]> {
  let [row, column] = [0, 0];
  if (one.length * other.length <= MOST_WORD_PAIRS) {
    const width = other.length + 1;
    const lengths = new Uint16Array((one.length + 1) * width);
    const from = (left: number, right: number) => lengths[left * width + right]!;
    for (let left = one.length - 1; left >= 0; left--)
      for (let right = other.length - 1; right >= 0; right--)
        lengths[left * width + right] =
          one[left] === other[right]
            ? from(left + 1, right + 1) + 1
            : Math.max(from(left + 1, right), from(left, right + 1));
    while (row < one.length && column < other.length)
      if (one[row] === other[column]) yield [one[row++]!, other[column++]!];
      else if (from(row + 1, column) >= from(row, column + 1)) yield [one[row++]!, ''];
      else yield ['', other[column++]!];
  }
  yield [one.slice(row).join(''), other.slice(column).join('')];
}
