import { useMemo, useState } from 'preact/hooks';
import { difference } from '../difference.js';
import { amount } from '../format.js';

/** How many characters are shown, until a value is opened: of a plain value, of a difference, and on each side of one. */
const SHOWN = { plain: 120, differing: 240, context: 30 };
/** What cannot be seen, and the spaces that cannot be counted. */
const UNSEEN = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|^ +| {2,}| $)/u;
const SIGNS: Partial<Record<string, string>> = { '\t': '→', '\n': '↵\n', '\r': 'CR', '\u00a0': 'NBSP' };

const textOf = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''));

export function typeOf(value: unknown): string {
  if (value === undefined || value === null) return value === null ? 'null' : 'missing';
  if (typeof value === 'string') return 'text';
  if (typeof value !== 'object') return typeof value;
  if ((JSON as { isRawJSON?: (value: unknown) => boolean }).isRawJSON?.(value)) return 'number';
  return Array.isArray(value) ? 'list' : 'object';
}

const codeOf = (character: string): string =>
  `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, '0')}`;

/** With `isStart` or `isEnd`, a single space at that edge is made visible too. */
function Visible({ text, isStart = true, isEnd = true }: { text: string; isStart?: boolean; isEnd?: boolean }) {
  const parts = text.split(UNSEEN);
  return (
    <>
      {parts.map((part, index) => {
        if (index % 2 === 0) return part;
        if (
          part === ' ' &&
          !(isStart && index === 1 && !parts[0]) &&
          !(isEnd && index === parts.length - 2 && !parts.at(-1))
        )
          return part;
        const isSpaces = part.startsWith(' ');
        return (
          <span class="sign" title={isSpaces ? amount(part.length, 'space') : codeOf(part)}>
            {isSpaces ? '␣'.repeat(part.length) : (SIGNS[part] ?? codeOf(part))}
          </span>
        );
      })}
    </>
  );
}

/** The start and the end of a text, if more than a few characters lie between them. A surrogate pair stays whole. */
function endsOf(text: string, head: number, tail: number): [string, string] | undefined {
  if (text.length <= head + tail + SHOWN.context) return undefined;
  return [text.slice(0, head).replace(/\p{Cs}$/u, ''), text.slice(text.length - tail).replace(/^\p{Cs}/u, '')];
}

interface Piece {
  text: string;
  differs: boolean;
}

interface TextProps {
  value: unknown;
  pieces: Piece[];
  isQuoted?: boolean;
}

function Pieces({ value, pieces, isQuoted }: TextProps) {
  const [isOpen, setOpen] = useState(false);
  const type = typeOf(value);
  if (type === 'missing' || type === 'null' || value === '')
    return <span class="absent">{value === '' ? 'empty' : type}</span>;
  const cuts = pieces.map(({ text, differs }, index) => {
    if (differs) return endsOf(text, SHOWN.differing / 2, SHOWN.differing / 2);
    if (pieces.length === 1) return endsOf(text, SHOWN.plain, 0);
    return endsOf(text, index === 0 ? 0 : SHOWN.context, index === pieces.length - 1 ? 0 : SHOWN.context);
  });
  const quote = isQuoted && type === 'text' && <span class="quote">"</span>;
  return (
    <>
      <span class={`value ${type}`}>
        {quote}
        {pieces.map(({ text, differs }, index) => {
          const [isStart, isEnd] = [differs || index === 0, differs || index === pieces.length - 1];
          const cut = !isOpen && cuts[index];
          const shown = cut ? (
            <>
              <Visible text={cut[0]} isStart={isStart} isEnd={false} />
              <span class="gap">…</span>
              <Visible text={cut[1]} isStart={false} isEnd={isEnd} />
            </>
          ) : (
            <Visible text={text} isStart={isStart} isEnd={isEnd} />
          );
          return differs ? <mark>{shown}</mark> : shown;
        })}
        {quote}
      </span>
      {cuts.some(Boolean) && (
        <button type="button" class="link more" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? 'Show less' : `Show all ${amount(textOf(value).length, 'character')}`}
        </button>
      )}
    </>
  );
}

/** One value of a record. `isQuoted` puts a text in quotes, for where it could be taken for a number. */
export const Value = ({ value, isQuoted }: Omit<TextProps, 'pieces'>) => (
  <Pieces value={value} pieces={[{ text: textOf(value), differs: false }]} isQuoted={isQuoted} />
);

/** Two cells, with what differs between their values marked. */
export function BeforeAndAfter({ before, after }: { before: unknown; after: unknown }) {
  const [one, other] = [textOf(before), textOf(after)];
  const types = [typeOf(before), typeOf(after)];
  const isRetyped = types[0] !== types[1];
  const isWhole = isRetyped || types[0] === 'number';
  const stretches = useMemo(
    () => (isWhole ? [{ before: one, after: other, differs: true }] : difference(one, other)),
    [one, other, isWhole],
  );
  const namesTypes = isRetyped && !types.includes('null') && !types.includes('missing');
  const looksAlike = one !== other && one.normalize() === other.normalize();
  return (
    <>
      {[before, after].map((value, side) => (
        <td class={side === 0 ? 'was' : 'is'} data-title={side === 0 ? 'Before' : 'After'}>
          <Pieces
            value={value}
            pieces={stretches.map((stretch) => ({
              text: side === 0 ? stretch.before : stretch.after,
              differs: stretch.differs,
            }))}
            isQuoted={isRetyped}
          />
          {namesTypes && <small>{types[side]}</small>}
          {looksAlike && (
            <small>{`accents stored ${value === one.normalize() ? 'with' : 'apart from'} their letters`}</small>
          )}
        </td>
      ))}
    </>
  );
}
