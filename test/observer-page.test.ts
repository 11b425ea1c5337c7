// The observer's page, in real Chromium.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { chromium } from 'playwright-core';
import { observe } from './support/observer.ts';

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, 'chromium'))
  .find(existsSync);

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';

describe('the page', { skip: !executablePath && 'chromium is not on PATH' }, () => {
  let browser: import('playwright-core').Browser;
  before(async () => {
    browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  });
  after(() => browser.close());

  /** `problems` has each error of the page, each breach of its policy, and each request for another address. */
  async function open({ address }, options = {}) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(60_000);
    const problems = [];
    page.on('pageerror', (error) => problems.push(error));
    // A question may be under way when the program ends.
    page.on('console', (message) => message.text().includes('net::ERR_') || problems.push(message.text()));
    page.on('request', (request) => request.url().startsWith(address) || problems.push(request.url()));
    await page.goto(address);
    const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
    return { page, problems, see };
  }

  test("shows every part, with the program's text as text, and works by keyboard", async () => {
    using app = await observe(`
      const name = ${JSON.stringify(MARKUP)};
      const create = () => ({ fail() { throw new Error(name); } });
      const { serverNamed } = await import('heddle/otp');
      await supervise({ name: 'top', children: [{ id: name, start: () => startServer(create, { name }) }] });
      await serverNamed(name).call.fail().catch(() => {});
      async function dawdle() { await sleep(1e9); }
      const slow = spawn(() => go(dawdle, { name }).then(), { name: 'slow' });
      for (let i = 0; i < 1234; i++) slow.send(i);
      for (let i = 0; i < 70; i++) spawn((me) => me.receive(), { name: 'idler ' + i });
      const table = Object.assign(Object.create(null), { [Symbol.toStringTag]: name });
      await go(() => Object.keys(table));
      await cue();
      slow.kill();
      await cue();
      process.exit(3);`);
    const { page, problems, see } = await open(app);
    await see('#status', 'Live');
    await see('h1', /^app\.ts$/);
    await see('#figures div', /^Processes74$/);
    await see('#threads tr', /^Worker 1 .*\d+%\d+$/);
    await see('#tree .branch', new RegExp(`^${MARKUP.replace(/[()]/g, '\\$&')}#\\d+1 restart$`));
    await see('#site-list .entry', /^app\.ts:12:\d+1 tasktable is a <img.*<b>bold<\/b>, which/);
    await see('#matches', '50 of 74');
    const drawnPixels = `(({ width, height }, canvas) => canvas.getContext('2d').getImageData(0, 0, width, height).data
      .filter((byte, index, bytes) => index % 4 === 2 && byte - bytes[index - 2] > 100).length
    )(...Array(2).fill(document.querySelector('#load-chart canvas')))`;
    while ((await page.evaluate(drawnPixels)) === 0) await page.waitForTimeout(50);

    await page.locator('#crash-list summary', { hasText: `${MARKUP}Error: ${MARKUP}` }).press('Enter');
    await see('#crash-list pre', /at .*fail \(\S+app\.ts:3:\d+\)/);
    await page.getByRole('button', { name: 'Show more' }).press('Enter');
    await see('#rows tr:nth-child(74)');
    await page.getByRole('button', { name: 'Mailbox' }).press('Enter');
    await see('th[aria-sort=descending]', 'Mailbox');
    await see('#rows tr:first-child', /slow.*1,234$/);

    await page.keyboard.type('/nobody');
    await see('#table-notes', 'No process matches.');
    await page.getByRole('searchbox').fill('SLO');
    await see('#matches', /^1$/);
    // Past the five columns that sort.
    for (let stops = 0; stops < 6; stops++) await page.keyboard.press('Tab');
    await page.waitForResponse(/processes\?/);
    await page.keyboard.press('Enter');
    await see('dialog h2', /^#\d+ slow$/);
    await see('dialog .entry', /<b>bold<\/b>.* waits for .*at dawdle \(\S+app\.ts:7:\d+\)/);
    assert.equal(await page.locator('main img, main b, dialog img, dialog b').count(), 0);
    app.next();
    await see('dialog .warning', 'This process has ended.');
    await page.keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'hidden' });

    app.next();
    await see('[role=alert]', 'The program has ended with exit code 3.');
    await see('#status', 'Ended');
    assert.equal(await page.locator('#crash-list pre').isVisible(), true);
    assert.deepEqual([await page.title(), problems], ['Ended: app.ts · Heddle observer', []]);
  });

  test('has empty states and a dark scheme, works while the main thread is stuck, and notices a kill', async () => {
    using app = await observe(`
      function spin() { for (;;); }
      spin();`);
    const { page, problems, see } = await open(app, { colorScheme: 'dark' });
    await see('#tree', 'No supervisor or pool is running.');
    await see('#crash-list', 'No process has crashed.');
    await see('#site-list', 'go() has started no task.');
    const brightness = async () =>
      Number((await page.evaluate('getComputedStyle(document.body).backgroundColor')).match(/\d+/));
    assert.ok((await brightness()) < 50);
    await page.emulateMedia({ colorScheme: 'light' });
    assert.ok((await brightness()) > 200);

    await page.getByRole('button', { name: 'Pause' }).click();
    await see('#status', 'Paused');
    await page.getByRole('button', { name: 'Resume' }).click();
    await see('#rows tr', /main programrunning/);
    await page.getByRole('button', { name: 'main program' }).click();
    await see('dialog pre', /^at spin \(\S+app\.ts:2:\d+\)/);
    await page.getByRole('button', { name: 'Close' }).click();
    app.kill();
    await see('[role=alert]', 'The program has ended, or can no longer be reached.');
    assert.deepEqual(problems, []);
  });
});
