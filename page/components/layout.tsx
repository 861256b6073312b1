import type { ComponentChildren } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { Refusal } from '../api.js';
import { exactly, serverTimeOf } from '../format.js';
import { useStatus } from '../status.js';
import type { Reading } from '../use-read.js';
import { Failure } from './labels.js';
import './table.css';

type Children = ComponentChildren;

interface HeadingProps {
  /** What the subject is, such as `Feed`. */
  kind?: Children;
  title: string;
  badge?: Children;
  /** The subject's actions. */
  children?: Children;
}

/** The top of a view. It also names the browser's tab. */
export function Heading({ kind, title, badge, children }: HeadingProps) {
  useTitle(title);
  return (
    <div class="heading">
      <div>
        {kind && <small>{kind}</small>}
        <div class="row">
          <h1>{title}</h1>
          {badge}
        </div>
      </div>
      <div class="actions">{children}</div>
    </div>
  );
}

function useTitle(title?: string): void {
  const count = useStatus().problems.length;
  useEffect(() => {
    document.title = `${count > 0 ? `(${count}) ` : ''}${title ? `${title} · ` : ''}Quayside`;
  }, [title, count]);
}

interface CardProps {
  id?: string;
  title?: Children;
  /** Shown to the right of the title: a search box, buttons. */
  tools?: Children;
  children: Children;
}

export const Card = ({ id, title, tools, children }: CardProps) => (
  <section id={id} class="card">
    {(title || tools) && (
      <div class="row">
        {title && <h2>{title}</h2>}
        <div class="actions">{tools}</div>
      </div>
    )}
    {children}
  </section>
);

/** Labelled values, side by side. One without a value is left out. */
export const Facts = ({ facts }: { facts: Record<string, Children> }) => (
  <dl class="facts">
    {Object.entries(facts).map(
      ([name, value]) =>
        (value || value === 0) && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

export const Empty = ({ children }: { children: Children }) => <p class="empty">{children}</p>;

interface LoadedProps<Reply> {
  reading: Reading<Reply>;
  /** What to say if the API answers 404. By default, the API's message. */
  notFound?: string;
  waiting?: string;
  children: (data: Reply) => Children;
}

/** Shows a reading's data, or that it is awaited, or why it failed. Data that could not be refreshed is marked as old. */
export function Loaded<Reply>({ reading, notFound, waiting = 'Loading…', children }: LoadedProps<Reply>) {
  const { data, error, isLate, readMs } = reading;
  const [element, height] = [useRef<HTMLDivElement>(null), useRef(0)];
  const isAwaited = data === undefined && !error;
  // While the next page is awaited, the space of the last one is kept, so that the window does not jump.
  useLayoutEffect(() => {
    if (!isAwaited) height.current = element.current!.offsetHeight;
  });
  const isGone = error instanceof Refusal && error.status === 404;
  const isOld = data !== undefined && !isGone && (error !== undefined || isLate);
  return (
    <div
      ref={element}
      class="loaded"
      aria-busy={isAwaited}
      style={{ minHeight: `${isAwaited ? height.current : 0}px` }}
    >
      {isAwaited && <Empty>{waiting}</Empty>}
      {isGone && <Empty>{notFound ?? error.message}</Empty>}
      {error && !isGone && !isOld && <Failure title="This cannot be shown" failure={error} />}
      {isOld && (
        <p class="toned warn" role="status">
          This is from {exactly(serverTimeOf(readMs!))}. {error?.message ?? 'A newer answer is awaited.'}
        </p>
      )}
      {data !== undefined && !isGone && <div class={isOld ? 'stack stale' : 'stack'}>{children(data)}</div>}
    </div>
  );
}

export interface Column<Item> {
  /** Empty for a column of buttons. */
  title: string;
  cell: (item: Item) => Children;
  /** `name` takes the room that is left, and may break anywhere. `number` is set to the right. */
  kind?: 'name' | 'number';
}

interface TableProps<Item> {
  label: string;
  items: Item[];
  /** Tells a row from the others, so that it keeps its focus when the rows around it change. */
  keyOf: (item: Item) => string | number;
  columns: Column<Item>[];
  empty?: Children;
}

/** Where there is little room, each row becomes a block of labelled values. */
export function Table<Item>({ label, items, keyOf, columns, empty }: TableProps<Item>) {
  if (items.length === 0) return empty ? <Empty>{empty}</Empty> : null;
  const classOf = ({ kind, title }: Column<Item>) => (title ? kind : 'buttons');
  return (
    <table class="list" aria-label={label}>
      <thead>
        <tr>
          {columns.map((column) => (
            <th scope="col" class={classOf(column)}>
              {column.title || <span class="unseen">Actions</span>}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {items.map((item) => (
          <tr key={keyOf(item)}>
            {columns.map((column) => (
              <td class={classOf(column)} data-title={column.title}>
                {column.title ? column.cell(item) : <div class="actions">{column.cell(item)}</div>}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
