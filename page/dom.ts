/** A string is always text: nothing on this page is made from markup. */
export type Child = Node | string | false | undefined;
export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'idle';

type Tags = HTMLElementTagNameMap;

const present = (children: Child[]) => children.filter((child) => child !== false && child !== undefined);

export function make<Tag extends keyof Tags>(tag: Tag, className = '', ...children: Child[]): Tags[Tag] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...present(children));
  return element;
}

export const find = <Found extends HTMLElement = HTMLElement>(selector: string): Found =>
  document.querySelector<Found>(selector)!;

/** Replaces only what differs, so that a refresh takes away neither the focus nor a selection. */
export function update(parent: Element, children: Child[]): void {
  const wanted = present(children).map((child) => (typeof child === 'string' ? new Text(child) : child));
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (isFrame(old) && old.nodeName === next.nodeName) update(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild!.remove();
}

const isFrame = (node: Node): node is Element => node.nodeName === 'TABLE' || node.nodeName === 'TBODY';

export const pill = (tone: Tone, text: string) => make('span', `pill ${tone}`, text);
export const small = (...children: Child[]) => make('small', '', ...children);
export const actions = (...children: Child[]) => make('div', 'actions', ...children);

export function temporalLink(url: string | undefined, text = 'Temporal'): Child {
  return url && Object.assign(make('a', '', `${text}\u00a0↗`), { href: url, target: '_blank', rel: 'noreferrer' });
}

/** A cell is one child or several. */
export const row = (...cells: (Child | Child[])[]) =>
  make('tr', '', ...cells.map((cell) => make('td', '', ...[cell].flat())));

export function table(header: string[], rows: HTMLElement[], className = ''): HTMLTableElement {
  const head = make('thead', '', make('tr', '', ...header.map((title) => make('th', '', title))));
  return make('table', className, head, make('tbody', '', ...rows));
}
