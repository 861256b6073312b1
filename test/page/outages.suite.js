import assert from 'node:assert/strict';
import { until } from '#dist/test/support/wait.js';

const LOG_PAGE = /v1\/events.*limit=50/;
const STEP_MS = 500;

export default function outages(site) {
  const unanswered = new Set();
  let page, warning;
  const isDimmed = async () => (await page.locator('main.stale').count()) === 1;

  /** Moves the page's stopped clock on. A request for the status or the probe takes no time, unless the API is frozen. */
  async function pass(ms, { isFrozen = false } = {}) {
    for (let passedMs = 0; passedMs < ms; passedMs += STEP_MS) {
      if (!isFrozen) await until('the API has answered', () => unanswered.size === 0);
      await page.clock.runFor(STEP_MS);
    }
  }

  async function withStoppedClock(test) {
    // The jump makes timers fire, so the page first gets time to recover from it.
    await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 60_000);
    try {
      await until('the page is calm', async () => (await pass(STEP_MS), !(await isDimmed())));
      await until('the API has answered', () => unanswered.size === 0);
      await test();
    } finally {
      await page.clock.resume();
    }
  }

  async function whileFrozen(child, test) {
    assert.ok(child.kill('SIGSTOP'));
    await test().finally(() => child.kill('SIGCONT'));
  }

  before(async () => {
    page = site.page;
    warning = page.locator('#outage');
    page.on('request', (request) => /readyz|v1\/status/.test(request.url()) && unanswered.add(request));
    for (const event of ['requestfinished', 'requestfailed']) page.on(event, (request) => unanswered.delete(request));
    await site.declare('icy', { sftp: site.sftp('icy') });
    await page.clock.install();
    await site.open('#/source?source=icy');
  });

  it('takes no slow answer for an outage', async () => {
    const held = [];
    await page.route(LOG_PAGE, (route) => held.push(route));
    await withStoppedClock(async () => {
      await site.link('Activity', page.locator('main')).click();
      await until('the log is asked for', async () => (await pass(STEP_MS), held.length === 1));
      await pass(20_000);
      // On a busy machine, one probe may really be too slow. The next one clears its warning.
      await until('no warning stays', async () => (await warning.count()) === 0 || (await pass(STEP_MS), false));
      assert.deepEqual({ warnings: await warning.count(), asked: held.length }, { warnings: 0, asked: 1 });
    });
    await page.unroute(LOG_PAGE);
  });

  it('warns within 15 s of a frozen API, far down a view too, and recovers', async () => {
    await page.setViewportSize({ width: 390, height: 250 });
    await page.evaluate(() => scrollTo(0, 10_000));
    await withStoppedClock(() =>
      whileFrozen(site.node.child, async () => {
        await pass(15_000, { isFrozen: true });
        assert.match(await warning.textContent(), /Quayside did not answer within 7 s\. What you see is from 20/);
        const { top, scrolled } = await warning.evaluate((one) => ({
          top: one.getBoundingClientRect().top,
          scrolled: scrollY > 100,
        }));
        assert.deepEqual({ top, scrolled, dimmed: await isDimmed() }, { top: 0, scrolled: true, dimmed: true });
        await site.fits('outage');
      }),
    );
    await warning.waitFor({ state: 'detached' });
  });

  it('warns of a frozen bucket, and recovers', async () => {
    await whileFrozen(site.stack.servers.minio.child, async () => {
      await warning.getByText("Quayside's bucket does not answer.").waitFor();
      assert.ok(await isDimmed());
    });
    await warning.waitFor({ state: 'detached' });
  });

  it('says so when the API is gone, and shows an action as failed', async () => {
    await site.node.stop('SIGKILL');
    await site.button('Run').click();
    await page.locator('#notice [role=alert]').getByText('Run failed. Quayside cannot be reached.').waitFor();
    await page.getByText('The status cannot be read').waitFor();
  });

  it('has asked its own origin alone, with the token in no URL, and refuses markup', async () => {
    const { requests, node, stack } = site;
    assert.deepEqual(
      requests.filter((url) => !url.startsWith(node.url) || url.includes(stack.env.QUAYSIDE_TOKEN)),
      [],
    );
    assert.deepEqual(site.complaints, []);
    const complaint = site.page.waitForEvent('console', (line) => line.text().includes('TrustedHTML'));
    await assert.rejects(site.page.evaluate('document.body.innerHTML = "<b>"'), /TrustedHTML/);
    await complaint;
    site.complaints.pop();
  });
}
