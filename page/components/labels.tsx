import type { ComponentChildren } from 'preact';
import { exactly, fromNow, number } from '../format.js';
import { useStatus } from '../status.js';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'idle' | 'created' | 'updated' | 'deleted';

export const Badge = ({ tone, children }: { tone: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** `3 h ago`, or with `exact` the time itself. The other form is its tooltip. */
export function Time({ at, exact }: { at: string | undefined; exact?: boolean }) {
  // Each new status draws it again, so that the age keeps up.
  useStatus();
  if (!at) return <>–</>;
  const [text, title] = exact ? [exactly(at), fromNow(at)] : [fromNow(at), exactly(at)];
  return (
    <time dateTime={at} title={title}>
      {text}
    </time>
  );
}

export const TemporalLink = ({ url }: { url: string | undefined }) =>
  url ? (
    <a class="outside" href={url} target="_blank" rel="noreferrer">
      Temporal&nbsp;↗
    </a>
  ) : null;

export interface Tries {
  attempt?: number;
  /** The most attempts that will be made. */
  attempts?: number;
  since?: string;
  /** `null` says that none is planned. */
  nextTry?: string | null;
}

function TriesLine({ attempt, attempts, since, nextTry }: Tries) {
  const { at } = useStatus();
  if (!attempt && !since && nextTry === undefined) return null;
  return (
    <small class="dotted">
      {Boolean(attempt) && <span>{`Attempt ${number(attempt!)}${attempts ? ` of ${attempts}` : ''} failed`}</span>}
      {since && (
        <span>
          Began <Time at={since} />
        </span>
      )}
      {nextTry === null && <span>No further try is planned</span>}
      {nextTry && (
        <span>
          {Date.parse(nextTry) <= Date.parse(at) ? (
            'Trying again now'
          ) : (
            <>
              Next try <Time at={nextTry} />
            </>
          )}
        </span>
      )}
    </small>
  );
}

interface FailureProps extends Tries {
  failure: { type?: string; message: string };
  title?: ComponentChildren;
  subtitle?: ComponentChildren;
  tone?: Tone;
  /** What can be done about it. */
  children?: ComponentChildren;
}

/** Messages put commands and the names of settings in backticks. */
const CODE = /`(quayside [^`]+|[a-z_.]+)`/;

/** A failure with its cause, its attempt and its next try. */
export const Failure = ({ failure, title, subtitle, tone = 'bad', children, ...tries }: FailureProps) => (
  <div class={`problem ${tone}`}>
    <div>
      {title && <h3>{title}</h3>}
      {subtitle}
      <p>
        {failure.type && `${failure.type}: `}
        {failure.message.split(CODE).map((part, index) => (index % 2 === 0 ? part : <code>{part}</code>))}
      </p>
      <TriesLine {...tries} />
    </div>
    <div class="actions">{children}</div>
  </div>
);
