import type { ComponentChildren } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { download, withQuery } from '../api.js';
import { messageOf } from '../format.js';
import { sharedValue } from '../shared-value.js';
import { useMay } from '../status.js';
import { refreshAll } from '../use-read.js';

const NOTICE_MS = 6_000;
/** A quick action has changed its button from Pause to Resume before a doubled key press is over. */
const LEAST_BUSY_MS = 600;

/** An action throws it if it has neither succeeded nor failed yet. */
export class Unfinished extends Error {}

/** Without a tone, it tells of a success. */
const notice = sharedValue<{ text: string; tone?: 'warn' | 'bad' } | undefined>(undefined);

export const clearNotice = (): void => notice.set(undefined);

function tellSuccess(text: string): void {
  const own = { text };
  notice.set(own);
  setTimeout(() => notice.get() === own && clearNotice(), NOTICE_MS);
}

/** What the last action came to. A failure stays until it is closed, or until the next action. */
export function Notice() {
  const shown = notice.use();
  return (
    <div id="notice">
      <output>{shown && !shown.tone && <p>{shown.text}</p>}</output>
      {shown?.tone && (
        <div role="alert" class={shown.tone}>
          <p>{shown.text}</p>
          <button type="button" onClick={clearNotice}>
            Close
          </button>
        </div>
      )}
    </div>
  );
}

interface ActionProps {
  label: string;
  /** Resolves to a sentence that says what was done, or throws an error that says why not. */
  act: () => Promise<string | void>;
  /** The button is hidden from a token with a lesser role. */
  needs: 'read' | 'operate' | 'admin';
  /** A question to ask first, for what affects a partner or a target and cannot be undone. */
  confirm?: string;
  title?: string;
  isPrimary?: boolean;
}

export function Action({ label, act, needs, confirm: question, title, isPrimary }: ActionProps) {
  const [isBusy, setBusy] = useState(false);
  const isActing = useRef(false);
  if (!useMay(needs)) return null;

  async function onClick({ detail: clicks }: MouseEvent): Promise<void> {
    // The browser counts the clicks at one spot, even if another button has moved there since the first.
    if (clicks > 1 || isActing.current || (question && !confirm(question))) return;
    setBusy((isActing.current = true));
    clearNotice();
    const rested = new Promise((resolve) => setTimeout(resolve, LEAST_BUSY_MS));
    try {
      const done = await act();
      if (done) tellSuccess(done);
    } catch (error) {
      if (error instanceof Unfinished) notice.set({ text: error.message, tone: 'warn' });
      else notice.set({ text: `${label} failed. ${messageOf(error)}`, tone: 'bad' });
    }
    if (needs !== 'read') refreshAll();
    await rested;
    setBusy((isActing.current = false));
  }

  // `disabled` would take the focus away.
  return (
    <button
      type="button"
      class={isPrimary ? 'primary' : undefined}
      title={title}
      aria-disabled={isBusy}
      aria-busy={isBusy}
      onClick={(event) => void onClick(event)}
      onKeyDown={(event) => event.repeat && event.key === 'Enter' && event.preventDefault()}
    >
      {label}
    </button>
  );
}

export const Actions = ({ children }: { children: ComponentChildren }) => <div class="actions">{children}</div>;

export const Download = ({ label = 'Download', path, name }: { label?: string; path: string; name: string }) => (
  <Action label={label} needs="read" title={name} act={() => download(path, name.replace(/.*\//s, ''))} />
);

interface StageProps {
  label?: string;
  feed: string;
  at: string;
  stage: string;
  /** The name of the file as it was received, for the stage `raw`. */
  name?: string;
}

export const DownloadStage = ({ label, feed, at, stage, name }: StageProps) => (
  <Download
    label={label}
    path={withQuery('history/content', { feed, stage, version: at })}
    name={name ?? `${feed}_${at}_${stage}.json`.replace(/[/:]/g, '-')}
  />
);
