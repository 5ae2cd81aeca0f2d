// What every page has: its data, its heading and its colours.

import { button, element } from "./dom.js";

/** @returns {Promise<unknown>} */
export function unpack() {
  const packed = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; ++i) bytes[i] = packed.charCodeAt(i);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** @param {(storage: Storage) => void} use not called where the browser allows no storage */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {}
}

function themeButton() {
  const { dataset } = document.documentElement;
  withStorage((storage) => {
    dataset.theme = storage.getItem("mutrace.theme") ?? "";
  });
  return button("Light or dark", () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (dataset.theme || usual) === "dark" ? "light" : "dark";
    dataset.theme = theme;
    withStorage((storage) => storage.setItem("mutrace.theme", theme));
  });
}

/**
 * @param {string} title
 * @param {string[]} warnings
 * @param {string} lead
 * @param {(Node | string)[]} rest
 */
export function header(title, warnings, lead, ...rest) {
  return element(
    "header",
    {},
    element("div", { class: "bar" }, element("h1", {}, `mutrace: ${title}`), themeButton()),
    ...warnings.map((warning) => element("p", { class: "alert" }, warning)),
    element("p", { class: "lead" }, lead),
    ...rest,
  );
}
