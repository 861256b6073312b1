import assert from 'node:assert/strict';
import { join } from 'node:path';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { putSource } from '#dist/jobs/sources/stored-sources.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { apply, clientOf, sftpOf } from '../jobs/status/helpers.js';

/** One stack, one `quayside up`, one SFTP partner and one browser, which all the suites of the page share. */
export class Site {
  stack;
  node;
  client;
  partner;
  /** A new tab for each suite. */
  page;
  /** Every address that a tab has asked for. */
  requests = [];
  #browser;
  #postgres;
  complaints = [];
  #tokens = {};

  async start(executablePath) {
    const { chromium } = await import('playwright-core');
    this.#browser = await chromium.launch({ executablePath });
    this.partner = await startFaultServer();
    this.stack = await Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } });
    this.node = await this.stack.serve('up');
    this.client = clientOf(this.stack, this.node);
  }

  async stop() {
    await Promise.all([this.#browser?.close(), this.stack?.stop(), this.partner?.stop()]);
    await (await this.#postgres)?.stop();
  }

  /** It is started when it is first needed. */
  postgres() {
    return (this.#postgres ??= Postgres.start());
  }

  /** The tab says yes to every question. */
  async openTab() {
    const page = (this.page = await this.#browser.newPage({ viewport: { width: 1440, height: 900 } }));
    const complain = (text) => this.complaints.push(text);
    page.setDefaultTimeout(Number(process.env.QUAYSIDE_TEST_PAGE_WAIT_MS ?? 90_000));
    page.on('request', (request) => this.requests.push(request.url()));
    page.on('pageerror', (error) => complain(error.stack));
    page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && complain(line.text()));
    page.on('dialog', (dialog) => (dialog.type() === 'alert' && complain('an alert'), dialog.accept()));
  }

  async closeTab() {
    await this.page.close();
    assert.deepEqual(this.complaints.splice(0), [], 'the browser complained');
  }

  async tokenOf(role) {
    if (role === 'admin') return this.stack.env.QUAYSIDE_TOKEN;
    return (this.#tokens[role] ??= (await this.client.tokens.create({ role })).token);
  }

  async signIn(token) {
    await this.page.getByLabel('Access token').fill(token);
    await this.page.keyboard.press('Enter');
  }

  /** Loads the page anew at an address such as `#/feed?feed=shop`, signed in with a role. */
  async open(hash = '', role = 'admin') {
    const { page } = this;
    const token = await this.tokenOf(role);
    if (page.url().startsWith(this.node.url)) {
      await page.evaluate((next) => (sessionStorage.clear(), history.replaceState(null, '', next)), hash || '#/');
      await page.reload();
    } else await page.goto(`${this.node.url}/${hash}`);
    await this.signIn(token);
    await page.locator('#updated').waitFor();
  }

  button = (name, within = this.page) => within.getByRole('button', { name, exact: true });
  link = (name, within = this.page) => within.getByRole('link', { name, exact: true });
  problem = (text) => this.page.locator('#problems .problem', { hasText: text });

  /** Clicks a button, and resolves to what the browser downloads. */
  async download(button) {
    const [download] = await Promise.all([this.page.waitForEvent('download'), button.click()]);
    return { name: download.suggestedFilename(), path: await download.path() };
  }

  /** The settings for one of the partner's folders. */
  sftp(folder) {
    return sftpOf(this.partner, { directory: `/${folder}` });
  }

  /** Stores a source without a schedule, which is quicker than `apply`. */
  declare(name, source) {
    return putSource(this.stack.services.vault, { name, ...sourceSchema.parse(source) });
  }

  /** Declares sources, each of which pulls from the partner's folder of its own name. Earlier sources stay. */
  apply(sources, env) {
    const placed = Object.entries(sources).map(([name, source]) => [name, { sftp: this.sftp(name), ...source }]);
    return apply(this.stack, Object.fromEntries(placed), env);
  }

  /** Puts files into a source's folder, pulls them, and waits for their loads. */
  pull(source, files = {}) {
    putFiles(join(this.partner.folder, source), files);
    return this.client.run(source, { waitMs: 120_000 });
  }

  /** Asserts that nothing is off the screen, at each width. With `QUAYSIDE_TEST_SHOTS`, it saves pictures in that folder. */
  async fits(name, alsoCheck) {
    const { page } = this;
    const folder = process.env.QUAYSIDE_TEST_SHOTS;
    for (const width of [390, 1024, 1440]) {
      await page.setViewportSize({ width, height: 900 });
      for (const colorScheme of folder ? ['dark', 'light'] : []) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(folder, `${name}-${width}-${colorScheme}.png`), fullPage: true });
      }
      assert.deepEqual(await page.evaluate(findOverflow), [], `${name} at ${width} px`);
      await alsoCheck?.();
    }
  }
}

/** Runs in the browser. Only a table of records may scroll sideways. */
function findOverflow() {
  const { clientWidth, scrollWidth } = document.documentElement;
  const outside = [...document.querySelectorAll('a, button, input, select, h1, td')]
    .filter((element) => !element.closest('.records') && element.getBoundingClientRect().right > clientWidth)
    .map((element) => element.outerHTML.slice(0, 100));
  return scrollWidth > clientWidth ? [`the page is ${scrollWidth} px wide`, ...outside] : outside;
}
