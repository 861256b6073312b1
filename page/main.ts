import type { Role } from '../domain/roles.js';
import type { Status } from '../jobs/status/schema.js';
import { forgetToken, get, hasToken, keepToken, Refusal, shown } from './api.js';
import { closePanel, messageOf } from './controls.js';
import { find } from './dom.js';
import { exactly, setServerTime } from './format.js';
import { showOverview } from './overview.js';

const REFRESH_MS = { usual: 5_000, afterAction: 1_000 };
const QUICK_REFRESHES = 5;
/** However large the installation, an open page keeps the API busy for at most a tenth of the time. */
const REST_FACTOR = 9;

const [main, outage] = [find('main'), find('#outage')];
const [filter, token] = [find<HTMLInputElement>('#filter'), find<HTMLInputElement>('#token')];
let timer: ReturnType<typeof setTimeout> | undefined;
let [turn, quickRefreshes] = [0, 0];

async function refresh(): Promise<void> {
  clearTimeout(timer);
  const [ownTurn, startedMs] = [++turn, Date.now()];
  if (!hasToken()) return signOut();
  const answer = await Promise.all([
    get<Status>(quickRefreshes > 0 || !shown.status ? 'status' : 'status?recent=true'),
    shown.role ?? get<{ role: Role }>('whoami').then(({ role }) => role),
  ]).catch((error: Error) => error);
  if (ownTurn !== turn) return;
  if (answer instanceof Refusal && (answer.status === 401 || answer.status === 403))
    return signOut(
      answer.status === 401 ? 'That token is wrong, or has been revoked.' : 'That token can only send messages.',
    );
  showSignedIn(true);
  // Old data is marked as stale, so that nobody takes it for the current state.
  outage.hidden = !main.classList.toggle('stale', answer instanceof Error);
  if (answer instanceof Error) outage.textContent = `The status cannot be read: ${messageOf(answer)}`;
  else show(...answer);
  const waitMs =
    quickRefreshes-- > 0 ? REFRESH_MS.afterAction : Math.max(REFRESH_MS.usual, REST_FACTOR * (Date.now() - startedMs));
  if (!document.hidden) timer = setTimeout(() => void refresh(), Math.min(waitMs, 60_000));
}

function show(status: Status, role: Role): void {
  Object.assign(shown, { status, role });
  setServerTime(status.at);
  find('#updated').textContent = `As of ${exactly(status.at).slice(11)}`;
  showOverview(status, filter.value.trim());
}

function showSignedIn(isSignedIn: boolean): void {
  main.hidden = find('#tools').hidden = !isSignedIn;
  find('#sign-in').hidden = isSignedIn;
}

function signOut(reason = ''): void {
  turn++;
  forgetToken();
  closePanel();
  shown.status = shown.role = undefined;
  for (const part of main.children) part.replaceChildren();
  showSignedIn(false);
  find('#refusal').textContent = reason;
  token.focus();
}

find('#sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  keepToken(token.value.trim());
  token.value = '';
  void refresh();
});
find('#sign-out').addEventListener('click', () => signOut());
filter.addEventListener('input', () => shown.status && showOverview(shown.status, filter.value.trim()));
document.addEventListener('visibilitychange', () => !document.hidden && hasToken() && void refresh());
addEventListener('acted', () => {
  quickRefreshes = QUICK_REFRESHES;
  void refresh();
});
void refresh();
