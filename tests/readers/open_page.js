// One page in the headless browser that the command line names, and ways to look at it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { chromium, firefox } from "playwright-core";

export const [browserName, check, file, expected] = process.argv.slice(2);
export const isChromium = browserName === "chromium";
const executablePath = execFileSync("sh", ["-c", 'command -v "$0"', browserName], {
  encoding: "utf8",
}).trim();
export const browser = await (isChromium
  ? chromium.launch({ executablePath, args: ["--disable-quic"] })
  : firefox.launch({
      executablePath,
      channel: "moz-firefox",
      firefoxUserPrefs: { "network.dns.disabled": true },
    }));
export const page = await browser.newPage(isChromium ? { offline: true } : {});

export const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
page.on(
  "console",
  (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()),
);

export const texts = (selector) => page.locator(selector).allInnerTexts();
export const text = (selector) => page.locator(selector).first().innerText();
export const names = () => texts("#locks tbody td:first-child");
export const focused = () => page.evaluate(() => document.activeElement.textContent);
export const button = (name) => page.getByRole("button", { name }).first();

export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

export async function openReport() {
  const url = pathToFileURL(file).href;
  page.on("request", (request) => {
    if (request.url().split("#")[0] !== url && !/^(data|about):/.test(request.url()))
      problems.push(`asked for ${request.url()}`);
  });
  await page.goto(url);
  await page.locator("#details").waitFor();
}

/** As a reader would who was sent that address. */
export async function followLink(hash) {
  const url = `${pathToFileURL(file).href}#${hash}`;
  await page.goto("about:blank");
  await page.goto(url);
  await page.locator("#details").waitFor();
}

/** Once the address has `part`, as it follows with a delay. */
export async function reloadWith(part) {
  await page.waitForFunction((wanted) => location.hash.includes(wanted), part);
  await page.reload();
  await page.locator("#details").waitFor();
}

/** None of it is clipped, or outside the window. */
export async function assertInSight(selector) {
  const fits = (element) => {
    const { top, bottom, right } = element.getBoundingClientRect();
    const isWhole = element.scrollHeight <= element.clientHeight + 1;
    return isWhole && top >= -1 && bottom <= innerHeight + 1 && right <= innerWidth;
  };
  for (const each of await page.locator(selector).all())
    assert.ok(await each.evaluate(fits), selector);
}

/** Roles, names and contrast, by axe's rules for WCAG 2.1 AA. */
export async function assertAccessible() {
  await page.evaluate(axe.source);
  const violations = await page.evaluate(async () => {
    const result = await axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] });
    return result.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
  });
  assert.deepEqual(violations, []);
}
