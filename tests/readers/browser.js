// browser.js CHECK FILE [EXPECTED]: opens FILE in headless Chromium, and runs one of the checks below.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [check, file, expected] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic"],
});
const page = await browser.newPage({ offline: true });
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
page.on(
  "console",
  (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()),
);

const texts = (selector) => page.locator(selector).allInnerTexts();
const names = () => texts("#locks tbody td:first-child");
const focused = () => page.evaluate(() => document.activeElement.textContent);
const press = async (...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};

async function openReport() {
  const url = pathToFileURL(file).href;
  page.on(
    "request",
    (request) => request.url() !== url && problems.push(`asked for ${request.url()}`),
  );
  await page.goto(url);
  await page.locator("#details").waitFor();
}

/** What speedscope exports after it has read the file. */
async function throughSpeedscope() {
  await page.goto(new URL("node_modules/speedscope/dist/release/index.html", import.meta.url).href);
  await page.locator("input[type=file]").setInputFiles(file);
  const download = page.waitForEvent("download");
  await page.getByText("Export").click();
  return JSON.parse(readFileSync(await (await download).path(), "utf8"));
}

async function checkTable() {
  await page.getByRole("button", { name: "Lock", exact: true }).click();
  assert.deepEqual(await names(), ["early_mutex", "late_mutex"]);
  await press("Enter");
  assert.deepEqual(await names(), ["late_mutex", "early_mutex"]);
  await press("/", "ArrowDown", "ArrowDown");
  assert.equal(await focused(), "early_mutex");
  await press("/", "L", "a", "t");
  assert.deepEqual(await names(), ["late_mutex"]);
  await press("ArrowDown", "Enter");
  assert.equal(await focused(), "late_mutex: mutex");
  assert.match((await texts(".places")).join("|"), /100%\s+culprit stepped.cpp.*\|100%\s+victim/s);
  await press("Tab", "Enter");
  assert.equal(await focused(), "All locks");
}

async function checkFlameGraphs() {
  for (const view of ["holders", "waiters"]) {
    assert.equal(
      await page.locator(`#${view} button`).first().getAttribute("title"),
      `all waiting : ${expected}, 100%`,
    );
  }
  const locks = () => texts("#holders .lock");
  assert.equal((await locks()).length, 2);
  await page.locator("#holders button").first().focus();
  await press(...Array(8).fill("ArrowDown"), "ArrowRight", "Enter");
  assert.deepEqual(await locks(), [await focused()]);
  await press("Escape");
  assert.equal((await locks()).length, 2);
  await page.locator("#holders .lock").first().click();
  assert.equal((await locks()).length, 1);
}

async function checkCharts() {
  for (const [name, readout] of [
    ["Waiting over time", /threads waiting, most for/],
    ["Lengths of waits", /: [1-3] waits/],
  ]) {
    const chart = page.getByRole("img", { name });
    await chart.focus();
    assert.match(await chart.locator("~ .readout").innerText(), readout);
  }
  const scale = () => texts("#timeline .ticks");
  const whole = await scale();
  await page.getByRole("img", { name: "Timeline" }).focus();
  await press("n");
  assert.match(
    await page.locator("#timeline .readout").innerText(),
    /waited for \w+_mutex .* in victim .*, behind stepped/,
  );
  await press("+", "+");
  assert.notDeepEqual(await scale(), whole);
  await press("Escape");
  assert.deepEqual(await scale(), whole);
}

async function checkThemes() {
  const isLight = () =>
    page.evaluate(
      () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) > 128,
    );
  assert.ok(await isLight());
  await page.emulateMedia({ colorScheme: "dark" });
  assert.ok(!(await isLight()));
  await page.getByRole("button", { name: "Light or dark" }).click();
  assert.ok(await isLight());
}

const checks = {
  async report() {
    await openReport();
    assert.match(
      await page.locator("main").innerText(),
      new RegExp(
        `^mutrace: stepped.*Threads waited ${expected}.*Findings.*Long holds: culprit.*Locks`,
        "s",
      ),
    );
    await checkTable();
    await checkFlameGraphs();
    await checkCharts();
    await checkThemes();
  },

  async manyRows() {
    await openReport();
    await page.getByRole("button", { name: "Locked" }).click();
    assert.equal((await names())[0], "row 9999");
    await page.getByRole("button", { name: "Show more" }).first().click();
    assert.equal(await focused(), "row 9987");
    await page.locator("#locks input").fill("row 1234");
    assert.deepEqual(await names(), ["row 1234"]);
    assert.ok((await page.locator("*").count()) < 3000);
  },

  async hostile() {
    await openReport();
    assert.match(
      (await names())[0],
      /^<\/script><img src=x onerror=alert\(1\)>&amp; 'a";b\\x0a\\x1b\[2J.@title@ 12$/,
    );
    assert.match((await texts("#threads td"))[0], /^<b>\\x1b/);
    assert.match(await page.title(), /<\/script><img/);
    assert.equal(await page.locator("img, b").count(), 0);
  },

  async shows() {
    await openReport();
    assert.ok((await page.locator("main").innerText()).includes(expected));
  },

  async inside() {
    await openReport();
    assert.match(
      await page.locator("#details").innerText(),
      /Held \d+% of the run.*the holder was\s+~\d+%\s+blocked in p?poll.*ask_backend.*do_the_three/is,
    );
    assert.ok((await texts("#inside button")).includes("compress_page"));
    assert.ok((await texts("#inside button")).includes("(running)"));
  },

  async speedscopeTotal() {
    const [profile] = (await throughSpeedscope()).profiles;
    assert.equal(profile.endValue - profile.startValue, Number(expected));
  },

  async speedscopeEvents() {
    const { profiles, shared } = await throughSpeedscope();
    const lengths = new Map();
    for (const { type, frame, at } of profiles.flatMap((profile) => profile.events)) {
      const name = shared.frames[frame].name.split(" {")[0];
      lengths.set(name, (lengths.get(name) ?? 0) + (type === "O" ? -at : at));
    }
    const events = JSON.parse(readFileSync(file, "utf8")).traceEvents.filter(
      (event) => event.ph === "X",
    );
    assert.equal(lengths.size, 4);
    for (const { name, dur } of events) assert.ok(Math.abs(lengths.get(name) - dur) < 1, name);
  },
};

try {
  await checks[check]();
  // speedscope has warnings of its own, about WebGL.
  if (!check.startsWith("speedscope")) assert.deepEqual(problems, []);
} finally {
  await browser.close();
}
