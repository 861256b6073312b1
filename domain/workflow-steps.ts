import { printable } from './text.js';

/** Temporal refuses a summary of more than 400 bytes, and a character may take four. */
const LONGEST_LABEL_BYTES = 300;

/** A text as a summary in the Temporal UI. Partners choose the names of files, so a name may be of any length. */
export function asLabel(text: string): string {
  let label = '';
  for (const character of printable(text)) {
    if (new TextEncoder().encode(JSON.stringify(label + character)).length > LONGEST_LABEL_BYTES) return `${label}…`;
    label += character;
  }
  return label;
}
