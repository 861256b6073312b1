export interface Piece {
  text: string;
  differs: boolean;
}

/** Beyond this, comparing word by word would make the page wait, and all that lies between the ends is marked. */
const MOST_WORD_PAIRS = 250_000;
/** A longer run of letters is split, so that one wrong character in a hash does not mark all of it. */
const WORD = /[\p{L}\p{N}\p{M}]{1,24}|./gsu;

/** Splits both texts into what they share and what differs. The pieces of each side join to its text. */
export function difference(before: string, after: string): [Piece[], Piece[]] {
  const [one, other] = [before.match(WORD) ?? [], after.match(WORD) ?? []];
  const shortest = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < shortest && one[start] === other[start]) start++;
  while (start + end < shortest && one.at(-1 - end) === other.at(-1 - end)) end++;
  const shared = sharedWords(one.slice(start, one.length - end), other.slice(start, other.length - end));
  const piecesOf = (words: string[], sharedAt: Set<number>) => {
    const pieces: Piece[] = [];
    words.forEach((text, index) => {
      const differs = index >= start && index < words.length - end && !sharedAt.has(index - start);
      const last = pieces.at(-1);
      if (last?.differs === differs) last.text += text;
      else pieces.push({ text, differs });
    });
    return pieces;
  };
  return [piecesOf(one, shared[0]), piecesOf(other, shared[1])];
}

/** The positions, in each list, of a longest common subsequence. */
function sharedWords(one: string[], other: string[]): [Set<number>, Set<number>] {
  const shared: [Set<number>, Set<number>] = [new Set(), new Set()];
  if (one.length * other.length > MOST_WORD_PAIRS || one.length === 0 || other.length === 0) return shared;
  const width = other.length + 1;
  const lengths = new Uint16Array((one.length + 1) * width);
  const from = (row: number, column: number) => lengths[row * width + column]!;
  for (let row = one.length - 1; row >= 0; row--)
    for (let column = other.length - 1; column >= 0; column--)
      lengths[row * width + column] =
        one[row] === other[column]
          ? from(row + 1, column + 1) + 1
          : Math.max(from(row + 1, column), from(row, column + 1));
  for (let [row, column] = [0, 0]; row < one.length && column < other.length;)
    if (one[row] === other[column]) {
      shared[0].add(row++);
      shared[1].add(column++);
    } else if (from(row + 1, column) >= from(row, column + 1)) row++;
    else column++;
  return shared;
}
