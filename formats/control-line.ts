/** The pattern of a `trailer` or `preamble`: text, `*` for any text, `{count}` and `{sum:FIELD}`. A figure may end in its width, as `{count:6}` does. */
export interface ControlLine {
  /** What stands between the stars. `fields` has an entry for each capture: a sum's field, or nothing for the count. */
  parts: { pattern: RegExp; fields: (string | undefined)[] }[];
  hasCount: boolean;
  sums: string[];
}

/** A count, or the total of a field, as the line spells it. */
export interface Figure {
  field: string | undefined;
  text: string;
}

const WIDTH = /:([1-9]\d?)\}$/;
const FIGURE = /(\{count(?::[1-9]\d?)?\}|\{sum:[^{}]*[^{}\s][^{}]*\})/;
const LONGEST_LINE = 4_000;
/** What a spreadsheet adds to a line when it saves the file again. */
const PADDING = String.raw`[\s",;|]*`;

/** Why the pattern is invalid, if it is. Braces that start a JSON object count as text. */
export function controlLineFault(pattern: string, allowed = '{count} and {sum:FIELD}'): string | undefined {
  const pieces = pattern.split(FIGURE);
  const text = pieces.filter((_, at) => at % 2 === 0).join('0');
  if (/[\r\n]/.test(pattern)) return 'expected one line';
  if (/\{(?!\s*")/.test(text) || text.split('{').length !== text.split('}').length)
    return `expected only ${allowed} in braces`;
  const isJoined = (piece: string, at: number) =>
    at > 0 && at < pieces.length - 1 && /^\**$/.test(piece) && widthOf(pieces[at - 1]!) === undefined;
  if (pieces.some(isJoined))
    return 'expected some text between two figures, to tell where the first ends. Or give its width, as in {count:6}';
  return undefined;
}

/** The pattern's texts and figures, in turn. */
export const piecesOf = (pattern: string): (string | { field: string | undefined; width: number | undefined })[] =>
  pattern
    .split(FIGURE)
    .map((piece, at) => (at % 2 === 0 ? piece : { field: fieldOf(piece), width: Number(widthOf(piece)) || undefined }));

export function parseControlLine(pattern: string): ControlLine {
  // A field's name may hold a star.
  const texts = pattern.replace(/(?<=.)[\s,;|]+$/, '').split(/\*(?<!\{sum:[^{}]*)/);
  const parts = texts.map((text, position) => {
    const pieces = text.split(FIGURE);
    const sources = pieces.map((piece, at) =>
      at % 2 === 0 ? literalSource(piece) : figureSource(piece, `${pieces[at - 1]?.at(-1)}${pieces[at + 1]?.[0]}`),
    );
    const [start, end] = [position === 0 ? '^"?' : '', position === texts.length - 1 ? `${PADDING}$` : ''];
    const fields = pieces.filter((_, at) => at % 2 === 1).map((piece) => fieldOf(piece));
    return { pattern: new RegExp(start + sources.join('') + end), fields };
  });
  const fields = parts.flatMap((part) => part.fields);
  return { parts, hasCount: fields.includes(undefined), sums: fields.filter((field) => field !== undefined) };
}

/** Each part is found once, from left to right. One pattern with many stars could take for ever to fail. */
export function matchControlLine({ parts }: ControlLine, line: string): Figure[] | undefined {
  if (line.length > LONGEST_LINE) return undefined;
  const figures: Figure[] = [];
  let rest = line;
  for (const { pattern, fields } of parts) {
    const found = pattern.exec(rest);
    if (!found) return undefined;
    figures.push(...fields.map((field, at) => ({ field, text: found[at + 1]!.replaceAll('"', '').trim() })));
    rest = rest.slice(found.index + found[0].length);
  }
  return figures;
}

/** In `{sum:2027}`, the number is the field's name. */
const widthOf = (figure: string): string | undefined =>
  /^\{sum:\d+\}$/.test(figure) ? undefined : WIDTH.exec(figure)?.[1];

const fieldOf = (figure: string): string | undefined =>
  /^\{sum:(.*)\}/.exec(widthOf(figure) ? figure.replace(WIDTH, '}') : figure)?.[1]?.trim();

/** The cells on either side of a separator may be quoted, and a space may follow it. */
const literalSource = (text: string): string =>
  text.replace(/[^\p{L}\p{N}]/gu, (character) => {
    const escaped = character.replace(/[\\^$.+?()[\]{}|]/, '\\$&');
    return /[,;|\t]/.test(character) ? `"?${escaped} ??"?` : escaped;
  });

/** A comma beside the figure separates cells, and so is part of a number only within quotes. */
function figureSource(figure: string, neighbours: string): string {
  const width = widthOf(figure);
  // The line has lost the spaces at its ends, and they may have been part of the figure.
  if (width) {
    const character = fieldOf(figure) === undefined ? '[\\d ]' : '[-+\\d., ]';
    return `(${character}{${width}}|${character}{1,${width}}$)`;
  }
  const number = (marks: string) =>
    figure === '{count}'
      ? String.raw`\d{1,3}(?:[${marks}'’]\d{3})+(?!\d)|\d+`
      : String.raw`[-+−(]?[${marks}]?\d+(?:[${marks}'’]\d+|\s\d{3}(?!\d)){0,12}[-+)]?`;
  return String.raw` {0,40}("(?:${number('.,')})"|${number(neighbours.includes(',') ? '.' : '.,')})`;
}
