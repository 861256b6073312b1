import './page.css';
import { render } from 'preact';
import { useEffect, useErrorBoundary, useLayoutEffect, useRef } from 'preact/hooks';
import type { Role } from '../domain/roles.js';
import type { Status } from '../jobs/status/schema.js';
import { href, useAddress, type Address } from './address.js';
import { Refusal, session, signIn, signOut } from './api.js';
import { clearNotice, Notice } from './components/action.js';
import { Failure } from './components/labels.js';
import { Empty, Heading } from './components/layout.js';
import { Tabs } from './components/navigation.js';
import { exactly, messageOf, setServerTime } from './format.js';
import { useOutage } from './outage.js';
import { Known } from './status.js';
import { useRead } from './use-read.js';
import { ActivityView } from './views/activity.js';
import { FeedView } from './views/feed.js';
import { FirehoseView } from './views/firehose.js';
import { Overview } from './views/overview.js';
import { SourceView } from './views/source.js';

const Brand = () => (
  <a class="brand" href={href('overview', {})}>
    <img src="assets/page/icon.svg" alt="" width="24" height="24" />
    Quayside
  </a>
);

function SignIn({ refusal }: { refusal?: string }) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    document.title = 'Quayside';
    input.current!.focus();
  }, []);
  function onSubmit(event: Event): void {
    event.preventDefault();
    const token = input.current!.value.trim();
    input.current!.value = '';
    signIn(token);
  }
  return (
    <form id="sign-in" class="card" onSubmit={onSubmit}>
      <Brand />
      <label for="token">Access token</label>
      <input id="token" ref={input} type="password" autocomplete="current-password" required />
      <button class="primary">Open</button>
      <p class="toned bad" role="alert">
        {refusal}
      </p>
      <p class="quiet">
        Ask whoever runs Quayside for a token. If that is you, use QUAYSIDE_TOKEN, the token in
        .quayside/credentials.json, or one from quayside token create. This tab alone keeps it.
      </p>
    </form>
  );
}

/** A view that fails to draw would otherwise stay as it was, and look current. */
function Guarded({ address }: { address: Address }) {
  const [error, forget] = useErrorBoundary((thrown) => reportError(thrown)) as [unknown, () => void];
  useEffect(forget, [address]);
  if (!error) return <View {...address} />;
  return <Failure title="This cannot be shown" failure={{ message: `Reload the page. ${messageOf(error)}` }} />;
}

function View({ view, params: { source, feed, id } }: Address) {
  if (view === 'overview') return <Overview />;
  if (view === 'activity') return <ActivityView />;
  if (view === 'source' && source) return <SourceView key={source} name={source} />;
  if (view === 'firehose' && id) return <FirehoseView key={id} id={id} />;
  if (['feed', 'version', 'diff', 'record'].includes(view) && feed) return <FeedView key={feed} name={feed} />;
  return (
    <>
      <Heading title="No such page" />
      <Empty>The address may have been cut short when it was copied.</Empty>
    </>
  );
}

function SignedIn() {
  const address = useAddress();
  const outage = useOutage();
  const caller = useRead<{ role: Role }>('whoami', { once: true });
  const reading = useRead<Status>('status', { routinePath: 'status?recent=true' });
  const [status, role] = [reading.data, caller.data?.role];
  if (status) setServerTime(status.at, reading.readMs!);

  useEffect(() => clearNotice, []);
  useEffect(() => {
    if (caller.error instanceof Refusal && caller.error.status === 403) signOut('That token can only send messages.');
  }, [caller.error]);

  const main = useRef<HTMLElement>(null);
  const { view, params } = address;
  useLayoutEffect(() => {
    scrollTo(0, 0);
    // The link that led here is gone, so the keyboard goes on from the top of the view.
    if (document.activeElement === document.body) main.current!.focus({ preventScroll: true });
  }, [view, params.source, params.feed, params.id, params.at, params.file]);

  const cause = outage ?? (reading.error ?? caller.error)?.message;
  const warning = cause ? `The status cannot be read. ${cause}` : reading.isLate && 'A newer status is awaited.';
  const tabs = (['overview', 'activity'] as const).map((name) => ({
    label: name === 'overview' ? 'Overview' : 'Activity',
    href: href(name, {}),
    isCurrent: view === name,
  }));
  return (
    <>
      <header>
        <Brand />
        <Tabs label="Main" tabs={tabs} />
        <div class="actions">
          {status && (
            <small id="updated">
              <span>As of </span>
              {exactly(status.at).slice(11)}
            </small>
          )}
          <button type="button" onClick={() => signOut()}>
            Sign out
          </button>
        </div>
      </header>
      {warning && (
        <p id="outage" class={cause ? 'bad' : 'warn'} role="alert">
          <strong>{warning}</strong> {status && `What you see is from ${exactly(status.at)}. `}
          The page keeps trying.
        </p>
      )}
      <main ref={main} tabIndex={-1} class={warning ? 'stack stale' : 'stack'}>
        {status && role ? (
          <Known.Provider value={{ status, role }}>
            <Guarded address={address} />
          </Known.Provider>
        ) : (
          !warning && <Empty>Loading…</Empty>
        )}
      </main>
      <Notice />
    </>
  );
}

function Page() {
  const { token, refusal } = session.use();
  return token ? <SignedIn key={token} /> : <SignIn refusal={refusal} />;
}

render(<Page />, document.body.appendChild(document.createElement('div')));
