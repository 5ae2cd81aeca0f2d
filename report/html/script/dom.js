/**
 * The only way in which text gets onto the page. Strings become text nodes, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Record<string, string>} [attributes]
 */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} id
 * @param {string} title
 * @param {(Node | string)[]} children
 */
export function section(id, title, ...children) {
  return element("section", { id, "aria-label": title }, element("h2", {}, title), ...children);
}

/** @param {string} text */
export function hint(text) {
  return element("p", { class: "hint" }, text);
}

/**
 * @param {string} title
 * @param {(Node | string)[]} children
 */
export function panel(title, ...children) {
  const attributes = { class: "panel", role: "group", "aria-label": title };
  return element("div", attributes, element("h3", {}, title), ...children);
}

/** Says what is pointed at in the picture before it, and stays in sight while any of that is. */
export function readout() {
  return element("p", { class: "readout", role: "status" });
}

/**
 * A screen reader would say the same words again.
 * @param {HTMLElement} target
 * @param {string} words
 */
export function say(target, words) {
  if (target.textContent !== words) target.textContent = words;
}

/**
 * Something to open, which is made only then.
 * @param {string} summary
 * @param {() => Node} make
 */
export function folded(summary, make) {
  const title = element("summary", {}, summary);
  const details = element("details", {}, title);
  const fill = () => details.children.length === 1 && details.append(make());
  title.addEventListener("click", fill);
  details.addEventListener("toggle", fill);
  return details;
}

/**
 * Makes `target` take these keys for itself.
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (event.target !== target && event.target instanceof HTMLInputElement) return;
    if (!action || event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
}
