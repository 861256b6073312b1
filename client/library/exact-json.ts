import { readNumber } from '../../formats/values/numbers.js';

/** A double holds any 15 digits, unless the exponent is extreme. */
const MAY_LOSE_DIGITS = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE][-+]?\d{3})/;
/** A pre-check that is four times faster. It is only that fast with each `\d` written out, instead of `\d{8}`. */
const MANY_DIGITS = /\d\d\d\d\d\d\d\d|\d[eE][-+\d]\d\d/;
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[-+.\deE]*/g;

/** Like `JSON.parse`, but a number that would lose digits becomes a string. A reviver could do it only in Node 22. */
export function parseExactly(json: string): unknown {
  if (!MANY_DIGITS.test(json) || !MAY_LOSE_DIGITS.test(json)) return JSON.parse(json);
  let isInText = false;
  return JSON.parse(
    json.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
      if (token === '"') isInText = !isInText;
      return isInText || token === '"' || fitsDouble(token) ? token : `"${token}"`;
    }),
  );
}

function fitsDouble(text: string): boolean {
  const number = Number(text);
  if (/^-?\d+$/.test(text)) return Number.isSafeInteger(number);
  const exact = readNumber(text, '.');
  return exact !== undefined && exact === readNumber(String(number), '.');
}
