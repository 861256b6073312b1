import { actions, find, make, type Child } from './dom.js';

const TOAST_MS = 6_000;
const [toast, dialog] = [find('#toast'), find<HTMLDialogElement>('dialog')];
let toastTimer: ReturnType<typeof setTimeout> | undefined;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

function say(text: string, className = ''): void {
  (dialog.open ? dialog : document.body).append(Object.assign(toast, { textContent: text, className, hidden: false }));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
}

/** If `act` resolves to a text, it has changed something: the text is shown, and the status is read again. */
export function button(label: string, act: () => Promise<string | void> | void, className = ''): HTMLButtonElement {
  const element = Object.assign(make('button', className, label), { type: 'button' });
  const onClick = async () => {
    element.disabled = true;
    try {
      const done = await act();
      if (!done) return;
      say(done);
      dispatchEvent(new Event('acted'));
    } catch (error) {
      say(messageOf(error), 'bad');
    } finally {
      element.disabled = false;
    }
  };
  element.addEventListener('click', () => void onClick());
  return element;
}

/** Asks for confirmation first. Use it for actions that affect a partner or a target, and cannot be undone. */
export const askingButton = (label: string, question: string, act: () => Promise<string>): HTMLButtonElement =>
  button(label, () => (confirm(question) ? act() : undefined));

/** Shows the side panel, and gives the element to fill. */
export function openPanel(title: string, ...tools: Child[]): HTMLElement {
  const body = make('div', 'panel');
  const heading = make(
    'div',
    'row',
    make('h2', '', title),
    actions(
      ...tools,
      button('Close', () => dialog.close()),
    ),
  );
  dialog.replaceChildren(make('div', 'panel', heading, body));
  dialog.ariaLabel = title;
  if (!dialog.open) dialog.showModal();
  return body;
}

export function closePanel(): void {
  dialog.close();
  dialog.replaceChildren();
}

/** An element that shows what `load` gives, or why it failed. */
export function loading(load: () => Promise<Child[]>): HTMLElement {
  const element = make('div', 'panel', make('p', 'quiet', 'Loading…'));
  void load()
    .catch((error: unknown) => [make('p', 'toned bad', messageOf(error))])
    .then((children) => element.replaceChildren(...make('div', '', ...children).childNodes));
  return element;
}

dialog.addEventListener('mousedown', ({ target }) => target === dialog && dialog.close());
