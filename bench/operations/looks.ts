import assert from 'node:assert/strict';
import { join } from 'node:path';
import { chromium, type Page } from 'playwright-core';
import which from 'which';
import type { Status } from '../../jobs/status/schema.js';
import type { Stack } from '../../test/support/stack.js';
import { seconds, type Bench } from '../bench.js';

export function timer(bench: Bench, setting: string) {
  return async (what: string, work: () => Promise<unknown>): Promise<void> =>
    bench.compare({ what: `${what}, ${setting}`, ours: await bench.median(() => seconds(work)), peers: {} });
}

/** Times each way to see the status of `feeds` feeds, then `more` on the open page. */
export async function timeLooks(
  time: ReturnType<typeof timer>,
  { stack, url, feeds }: { stack: Stack; url: string; feeds: number },
  more?: (page: Page) => Promise<void>,
): Promise<void> {
  const command = async (env = {}) =>
    assert.equal((JSON.parse(await stack.output(['status', '--json'], env)) as Status).feeds.length, feeds);
  await time('quayside status, no API running', () => command({ QUAYSIDE_HOME: join(stack.folder, 'elsewhere') }));
  await time('quayside status', command);

  const executablePath = await which('chromium', { nothrow: true });
  if (!executablePath) return void process.stderr.write('The page is not timed: chromium is not on PATH.\n');
  const browser = await chromium.launch({ executablePath });
  try {
    const page = await browser.newPage();
    const lastRow = page.locator('#feeds tbody tr').nth(feeds - 1);
    await page.goto(url);
    await page.getByLabel('Access token').fill(stack.env.QUAYSIDE_TOKEN ?? '');
    await page.keyboard.press('Enter');
    await lastRow.waitFor();
    await time('status page', () => page.reload().then(() => lastRow.waitFor()));
    await more?.(page);
  } finally {
    await browser.close();
  }
}
