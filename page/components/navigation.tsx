import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { go, hrefWith, useAddress, usePage } from '../address.js';
import { number } from '../format.js';

const TYPING_MS = 250;

export interface Tab {
  label: ComponentChildren;
  href: string;
  isCurrent: boolean;
}

export const Tabs = ({ label, tabs }: { label: string; tabs: Tab[] }) => (
  <nav class="tabs" aria-label={label}>
    {tabs.map((tab) => (
      <a href={tab.href} aria-current={tab.isCurrent ? 'page' : undefined}>
        {tab.label}
      </a>
    ))}
  </nav>
);

interface FilterProps {
  label: string;
  /** The parameter of the address that holds the value. */
  name?: string;
  /** The parameters that a new value makes meaningless. */
  resets?: string[];
}

const PAGING = ['page', 'before'];

const hrefFor = (name: string, value: string, resets: string[]): string =>
  hrefWith({ ...Object.fromEntries(resets.map((one) => [one, undefined])), [name]: value });

interface SearchProps extends FilterProps {
  placeholder?: string;
  /** With it, the search starts only on Enter or with a button of this label. Use it for a costly search. */
  button?: string;
}

export function SearchBox({ label, name = 'q', resets = PAGING, placeholder = label, button }: SearchProps) {
  const { view, params } = useAddress();
  const given = params[name] ?? '';
  const [text, setText] = useState(given);
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  useLayoutEffect(() => {
    setText(given);
    return () => clearTimeout(timer.current);
  }, [view, given]);
  const search = (value: string) => {
    clearTimeout(timer.current);
    // Back leaves a search in one step, not letter by letter.
    go(hrefFor(name, value, resets), { replace: !button && given !== '' });
  };
  const onInput = (value: string) => {
    setText(value);
    clearTimeout(timer.current);
    if (!button) timer.current = setTimeout(() => search(value), TYPING_MS);
  };
  return (
    <form role="search" class="search" onSubmit={(event) => (event.preventDefault(), search(text))}>
      <input
        type="search"
        aria-label={label}
        placeholder={placeholder}
        value={text}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
      {button && <button class="primary">{button}</button>}
    </form>
  );
}

/** `options` gives a label for each value. The empty value is the default. */
export function Choice({
  label,
  name = 'show',
  resets = PAGING,
  options,
}: FilterProps & { options: [string, string][] }) {
  return (
    <select
      aria-label={label}
      value={useAddress().params[name] ?? ''}
      onChange={(event) => go(hrefFor(name, event.currentTarget.value, resets))}
    >
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** A day, in UTC. */
export const DayBox = ({ label, name, resets = PAGING }: FilterProps & { name: string }) => {
  const given = useAddress().params[name] ?? '';
  const input = useRef<HTMLInputElement>(null);
  // Set only when the address changes, or a refresh would wipe a date that is half typed.
  useLayoutEffect(() => {
    if (input.current!.value !== given) input.current!.value = given;
  }, [given]);
  return (
    <label class="row quiet">
      {label}
      <input
        ref={input}
        type="date"
        max="9999-12-31"
        onChange={({ currentTarget: { value } }) => {
          // While the year is typed, it passes through 0002, 0020 and 0202.
          if (!value.startsWith('0')) go(hrefFor(name, value, resets), { replace: given !== '' });
        }}
      />
    </label>
  );
};

/** A link that looks like a button. It is left out where it would lead to the view that is open. */
export function ViewLink({ label, to }: { label: string; to: string }) {
  useAddress();
  return `${hrefWith({})}&`.startsWith(`${to}&`) ? null : (
    <a class="button" href={to}>
      {label}
    </a>
  );
}

/** A button, since a link that leads nowhere could not keep the focus. */
const Step = ({ label, to }: { label: string; to: string | false | undefined }) => (
  <button type="button" aria-disabled={!to} onClick={() => to && go(to)}>
    {label}
  </button>
);

interface PagerProps {
  name?: string;
  pageSize: number;
  /** How many items there are, if that is known. Otherwise give `hasMore`. Give neither while the page is awaited. */
  total?: number;
  hasMore?: boolean;
}

/** Numbered pages. Put it outside `Loaded`, so that it keeps the focus while the next page is read. */
export function Pager({ name = 'page', pageSize, total, hasMore }: PagerProps) {
  const page = usePage(name);
  const wasNeeded = useRef(false);
  const last = total === undefined ? undefined : Math.max(1, Math.ceil(total / pageSize));
  const hasNext = last === undefined ? hasMore : page < last;
  if (hasNext !== undefined) wasNeeded.current = hasNext || page > 1;
  if (!wasNeeded.current) return null;
  const to = (target: number) => hrefWith({ [name]: target > 1 ? target : undefined });
  const range = (all: number) =>
    `${number((page - 1) * pageSize + 1)}–${number(Math.min(all, page * pageSize))} of ${number(all)}`;
  return (
    <nav class="pager" aria-label="Pages">
      <span role="status">{total && page <= last! ? range(total) : `Page ${number(page)}`}</span>
      <Step label="First" to={page > 1 && to(1)} />
      <Step label="Previous" to={page > 1 && to(Math.min(page - 1, last ?? page))} />
      <Step label="Next" to={hasNext && to(page + 1)} />
      {hasMore === undefined && <Step label="Last" to={last !== undefined && page !== last && to(last)} />}
    </nav>
  );
}

/** Pages of a list that grows at its top. `older` is the position where the next page starts, if there is one. */
export function OlderPager({ name = 'before', older }: { name?: string; older: string | undefined }) {
  const position = useAddress().params[name];
  /** For each position that was reached from here, the one before it. */
  const newer = useRef(new Map<string, string | undefined>()).current;
  if (older) newer.set(older, position);
  if (!position && !older) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <Step label="Newest" to={position && hrefWith({ [name]: undefined })} />
      <Step label="Newer" to={position && newer.has(position) && hrefWith({ [name]: newer.get(position) })} />
      <Step label="Older" to={older && hrefWith({ [name]: older })} />
    </nav>
  );
}
