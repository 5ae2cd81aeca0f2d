// browser.js BROWSER CHECK FILE [EXPECTED]: opens FILE, and runs one of the checks below.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import {
  assertAccessible,
  assertInSight,
  browser,
  button,
  check,
  expected,
  file,
  focused,
  followLink,
  isChromium,
  names,
  openReport,
  page,
  press,
  problems,
  reloadWith,
  text,
  texts,
} from "./open_page.js";

/** What speedscope exports after it has read the file. */
async function throughSpeedscope() {
  await page.goto(new URL("node_modules/speedscope/dist/release/index.html", import.meta.url).href);
  await page.locator("input[type=file]").setInputFiles(file);
  const download = page.waitForEvent("download");
  await page.getByText("Export").click();
  return JSON.parse(readFileSync(await (await download).path(), "utf8"));
}

async function checkTable() {
  assert.deepEqual(await texts('#locks [aria-sort="descending"]'), ["Waited"]);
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
      await page.locator(`#${view} button`).first().getAttribute("aria-label"),
      `all waiting: ${expected}, 100%`,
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
    ["Waiting over time", /threads? waiting, most for/],
    ["Lengths of waits", /: (1 wait|[23] waits),/],
  ]) {
    const chart = page.getByRole("img", { name });
    await chart.focus();
    assert.match(await chart.locator("~ .readout").innerText(), readout);
  }
  assert.match(await text("#details"), /A bar's height is from 0 to [123] waits?, of [23] in all/);
  const scale = () => texts("#timeline .ticks");
  const whole = await scale();
  await press("n");
  assert.match(
    await page.locator("#timeline .readout").innerText(),
    /waited for \w+_mutex .* in victim .* behind the holder: stepped \d+ held .* in culprit stepped.cpp:\d+/,
  );
  await press("+", "+");
  assert.notDeepEqual(await scale(), whole);
  await page.getByRole("img", { name: "Timeline" }).focus();
  await press("Escape");
  assert.deepEqual(await scale(), whole);

  const chosen = await text("#timeline .readout");
  const { x, y, width, height } = await page.locator("#timeline svg").first().boundingBox();
  await page.mouse.move(x, y);
  await page.mouse.move(x + width, y + height, { steps: 40 });
  assert.equal(await text("#timeline .readout"), chosen);
}

async function checkThemes() {
  const isLight = () =>
    page.evaluate(
      () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) > 128,
    );
  assert.ok(await isLight());
  await button("Light or dark").click();
  await reloadWith("");
  assert.ok(!(await isLight()));
  await assertAccessible();
  // The driver cannot change what Firefox takes for the system's scheme.
  if (!isChromium) return;
  await page.evaluate(() => localStorage.clear());
  await page.emulateMedia({ colorScheme: "dark" });
  await reloadWith("");
  assert.ok(!(await isLight()));
  await button("Light or dark").click();
  assert.ok(await isLight());
}

async function checkPlaces() {
  const held = page.getByRole("group", { name: "Held by" });
  const [first, second] = await held.locator("li").allInnerTexts();
  assert.match(first, /released at stepped.cpp:\d+/);
  const shares = [first, second].map((item) =>
    item
      .match(/(\d+%)\s+on_two_lines (\S+)/)
      .slice(1)
      .join(" at "),
  );
  await page.locator("#holders button", { hasText: "on_two_lines" }).hover();
  assert.ok((await text("#holders .readout")).endsWith(`(${shares.join(", ")})`));

  assert.doesNotMatch(first, /many_holders/);
  await held.getByText("more callers").first().click();
  assert.match(await held.locator("li").first().innerText(), /many_holders/);
  await held.getByText("4 more places").click();
  assert.equal(await held.locator("li").count(), 10);
}

/** Each bar must have just the waits that lie between the edges in its label. */
async function checkHistogram() {
  const profile = JSON.parse(readFileSync("p", "utf8"));
  const waits = profile.events.filter((event) => event.kind === "wait" && event.lock === 0);
  const units = { ns: 1, us: 1e3, ms: 1e6, s: 1e9 };
  const chart = page.getByRole("img", { name: "Lengths of waits" });
  await chart.focus();
  await press("Home");
  let total = 0;
  for (let bars = await chart.locator("> *").count(); bars > 0; --bars) {
    const label = await chart.locator("~ .readout").innerText();
    const [, from, fromUnit, to, toUnit, number] = label.match(
      /^(\S+) (\w+) to (\S+) (\w+): (\w+) wait/,
    );
    const within = (slack) =>
      waits.filter(
        ({ length_ns: length }) =>
          length >= (from * units[fromUnit]) / slack && length <= to * units[toUnit] * slack,
      ).length;
    const said = number === "no" ? 0 : Number(number);
    assert.ok(within(0.994) <= said && said <= within(1.006), label);
    total += said;
    await press("ArrowRight");
  }
  assert.equal(total, 10);
}

async function checkAddress() {
  const title = () => text("#details h2");
  const before = await title();
  await page.locator("#locks input").fill("level<1>");
  assert.deepEqual(await names(), ["early_mutex", "late_mutex"]);
  await button("Locked").click();
  await page.locator("#locks").getByRole("button", { name: "late_mutex" }).click();
  await page.locator("#holders button", { hasText: "culprit" }).click();
  await press("n");
  const state = async () => [
    await title(),
    await page.locator("#locks input").inputValue(),
    await texts("#locks [aria-sort], #holders .above, #timeline .readout, #timeline .ticks"),
  ];
  const chosen = await state();
  assert.match(String(chosen), /^late_mutex: mutex,level<1>,Locked,.*Wait 1 of 1.*level<8>/s);
  await reloadWith("view.wait");
  assert.deepEqual(await state(), chosen);
  await page.evaluate(() => history.back());
  await page.getByRole("heading", { name: before }).waitFor();
  await page.evaluate(() => history.forward());
  await page.getByRole("heading", { name: "late_mutex" }).waitFor();
  assert.deepEqual(await state(), chosen);
}

async function checkPlaceIsKept() {
  const isAt = (place) => page.waitForFunction((wanted) => Math.abs(scrollY - wanted) < 2, place);
  for (const place of [300, 520, 140]) {
    await page.evaluate((wanted) => scrollTo(0, wanted), place);
    await page.waitForFunction((wanted) => history.state === wanted, place);
    await reloadWith("");
    await isAt(place);
  }
  // Firefox's driver never sees the end of a return to a cached page.
  if (!isChromium) return;
  await page.goto("about:blank");
  await page.evaluate(() => history.back());
  await page.locator("#details").waitFor();
  await isAt(140);
}

/** With a finger where the driver can. */
async function dragTimeline() {
  const { x, y, width } = await page.locator("#timeline svg").first().boundingBox();
  const points = [0.8, 0.7, 0.6, 0.5].map((across) => ({ x: x + across * width, y: y + 5 }));
  if (!isChromium) {
    await page.mouse.move(points[0].x, points[0].y);
    await page.mouse.down();
    await page.mouse.move(points[3].x, points[3].y);
    return page.mouse.up();
  }
  const device = await page.context().newCDPSession(page);
  await device.send("Emulation.setTouchEmulationEnabled", { enabled: true });
  for (const [i, point] of points.entries()) {
    const type = i === 0 ? "touchStart" : "touchMove";
    await device.send("Input.dispatchTouchEvent", { type, touchPoints: [point] });
  }
  return device.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

async function checkNarrow() {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.ok((await page.locator("#timeline svg").first().boundingBox()).width > 330);
  assert.ok((await page.locator("#timeline .ticks").boundingBox()).height < 25);
  const start = async () => Number.parseFloat(await text("#timeline .ticks span"));
  await press("+");
  const before = await start();
  await dragTimeline();
  // Three tenths of 60 ms.
  assert.ok(Math.abs((await start()) - before - 0.018) < 0.002, `${before} to ${await start()}`);
}

const checks = {
  async report() {
    await openReport();
    assert.match(
      await page.locator("main").innerText(),
      new RegExp(
        `^mutrace: stepped.*Verdict: contended.*Threads waited ${expected}.*Findings.*Long holds: culprit.*Locks`,
        "s",
      ),
    );
    assert.doesNotMatch(await text("main"), /µ|\b1 (waits|holds|threads|rows)/);
    await assertAccessible();
    await checkTable();
    await checkFlameGraphs();
    await checkCharts();
    await checkThemes();
  },

  async details() {
    await openReport();
    await page.locator("#locks").getByRole("button", { name: "the_rwlock" }).click();
    assert.match(await text("#details"), /writers +1 locked, 1 contended.*readers +1 locked/s);
    await page.locator("#locks").getByRole("button", { name: "early_mutex" }).click();
    await checkPlaces();
    await checkHistogram();
    await checkAddress();
    await followLink("lock=1&view.wait=2");
    await assertInSight("#timeline .readout");
    await checkPlaceIsKept();
  },

  async crowd() {
    await openReport();
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 720 });
      await button(width > 390 ? "xxx" : "Show all locks").click();
      await page.locator("#holders .lock").first().hover();
      await assertInSight("#holders .readout");
      await button("Next longest wait").focus();
      await press("Enter", "n");
      assert.match(
        await text("#timeline .readout"),
        /^Wait 2 .*busy.*holder is not known: no hold behind it/,
      );
      await press("p");
      assert.match(
        await text("#timeline .readout"),
        /^Wait 1 of 1,201: quiet 1120 waited for x.* in victim .*slow 1121 held .* in culprit stepped.cpp:\d+\.$/,
      );
      assert.deepEqual(await texts("#timeline .marked"), ["quiet 1120", "slow 1121"]);
      assert.equal(await page.locator("#timeline .chosen.holds").count(), 1);
      await assertInSight("#timeline .readout, #timeline .marked, :focus");
      assert.match(await focused(), /^Next longest wait/);
    }
    await checkNarrow();
  },

  async comparison() {
    await openReport();
    assert.match(
      await text("main"),
      /Worse, unless it is noise.*early_mutex\s+worse.*late_mutex\s+went.*held by culprit/s,
    );
    await assertAccessible();
    const labels = () =>
      page
        .locator("#holders button")
        .evaluateAll((all) => all.map((box) => `${box.textContent}|${box.ariaLabel}`));
    assert.match(
      String(await labels()),
      /▲ other_caller\|other_caller: 0 before, \d+ ms after \(new\).*▼ two_victims\|.*-100%/,
    );
    await page.getByRole("combobox", { name: "Lock" }).selectOption("late_mutex");
    await reloadWith("lock=2");
    assert.deepEqual(await texts("#holders .lock"), ["▼ [late_mutex]"]);
    await followLink("lock=2");
    await assertInSight("#details h2");
    assert.match(await text('tr[aria-current="true"]'), /^late_mutex/);
    for (const width of [768, 390]) {
      await page.setViewportSize({ width, height: 720 });
      for (const title of ["Before", "After", "Change", "Verdict", "Waiting"]) {
        for (const head of await page
          .getByRole("columnheader", { name: title, exact: true })
          .all()) {
          const box = await head.boundingBox();
          assert.ok(box.x + box.width <= width, `${title} at ${width}`);
        }
      }
    }
  },

  async cutStacks() {
    await openReport();
    const boxes = page.locator("#waiters button", { hasText: "serve" });
    assert.match(await boxes.getAttribute("aria-label"), /100 ms before, 96 ms after \(-4/);
    assert.match(
      await page.locator("#waiters .joined").getAttribute("aria-label"),
      /^main.*cut below it/,
    );
    assert.equal(await page.locator("#waiters button", { hasText: "(cut off)" }).count(), 1);
  },

  async briefHold() {
    await openReport();
    await press("n");
    assert.match(await text("#timeline .readout"), /3\.1 ms.*For only 1\.5 us of that \(<0\.1%\)/);
  },

  async tall() {
    await openReport();
    await page.setViewportSize({ width: 800, height: 240 });
    await page.locator("#holders button").first().focus();
    for (let depth = 0; depth < 14; ++depth) {
      await press("ArrowDown");
      const isCovered = await page.evaluate(() => {
        const { x, y, height } = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(x + 2, y + height - 2) !== document.activeElement;
      });
      assert.ok(!isCovered, await focused());
    }
  },

  async sleep() {
    await openReport();
    await button("See where they slept").click();
    await assertInSight("#queues h2");
    assert.match(await page.getByRole("group", { name: "Slept in" }).innerText(), RegExp(expected));
    assert.equal(await page.locator("#queues pre").count(), 0);
    await assertAccessible();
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
    await followLink("lock=30");
    await assertInSight("#details h2");
    assert.match(await text("#details h2"), /^row 29:/);
    assert.match(await text('#locks tr[aria-current="true"]'), /^row 29/);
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
