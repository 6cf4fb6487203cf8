// SPDX-License-Identifier: GPL-2.0 OR MIT

// Zooms and searches viewers.svg in Chromium, and leaves a screenshot of each step.
import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
try {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  const errors = [];
  const questions = [];
  page.on('pageerror', (error) => errors.push(error));
  page.on('dialog', (dialog) => {
    questions.push(dialog.type());
    dialog.accept('^left ');
  });
  await page.goto(pathToFileURL('viewers.svg').href);

  const group = (name) => page.locator(`xpath=//*[*[name()="title" and starts-with(., "${name} (")]]`).first();
  const width = async (name) => (await group(name).locator('rect').boundingBox()).width;
  const fill = (name) => group(name).locator('rect').getAttribute('fill');
  const share = async (name) => Number((await group(name).locator('title').textContent()).match(/([\d.]+)%\)$/)[1]);
  const near = (one, other, by) => assert.ok(Math.abs(one - other) <= by, `${one} is not ${other}`);

  await page.screenshot({ path: 'whole.png' });
  const [whole, before] = [await width('all'), await width('right')];
  near((100 * before) / whole, await share('right'), 0.5);

  await group('right').locator('rect').click({ force: true });
  near(await width('right'), whole, 2);
  assert.ok(!(await group('left').isVisible()));
  await page.screenshot({ path: 'zoomed.png' });
  await page.locator('#unzoom').click();
  near(await width('right'), before, 2);

  const colours = [await fill('left'), await fill('right')];
  await page.locator('#search').click();
  assert.notEqual(await fill('left'), colours[0]);
  assert.equal(await fill('right'), colours[1]);
  near(Number((await page.locator('#matched').textContent()).match(/[\d.]+/)[0]), await share('left'), 0.1);
  await page.screenshot({ path: 'searched.png' });

  // One of the program's threads has a script for a name.
  assert.ok((await share('<script>alert()')) > 0);
  assert.deepEqual([errors, questions], [[], ['prompt']]);
} finally {
  await browser.close();
}
