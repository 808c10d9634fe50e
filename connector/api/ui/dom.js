// Puts text and numbers on the page. Whatever the worker sends becomes text, and never markup.

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value?.toLocaleString("en") ?? "–";
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const placeOf = ({ topic, partition, offset }) => `${topic}:${partition}:${offset}`;

export function duration(ms) {
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  const [size, unit] = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"]].find(([size]) => ms >= 2 * size) ?? [1000, "s"];
  return `${Math.round(ms / size)} ${unit}`;
}

export function element(name, attributes, ...children) {
  const node = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// Nodes that have not changed stay, and so does a selection, a focus or a click in them.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType === Node.TEXT_NODE) return old.replaceWith(fresh);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  fill(old, [...fresh.childNodes]);
}

export function fill(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => (old[i] ? update(old[i], child) : parent.append(child)));
  for (const extra of old.slice(children.length)) extra.remove();
}

// Does the same by each child's data-key, so that what is open or focused stays with its subject.
export function fillByKey(parent, children) {
  const wanted = new Set(children.map((child) => child.dataset.key));
  for (const old of [...parent.children]) if (!wanted.has(old.dataset.key)) old.remove();
  const kept = new Map([...parent.children].map((old) => [old.dataset.key, old]));
  children.forEach((child, i) => {
    const node = kept.get(child.dataset.key) ?? child;
    if (node !== child) update(node, child);
    if (parent.children[i] !== node) parent.insertBefore(node, parent.children[i] ?? null);
  });
}

export const write = (selector, text) => fill($(selector), [new Text(text)]);

export function notify(selector, text) {
  write(selector, text ?? "");
  $(selector).hidden = !text;
}

// A button that is disabled in the usual way would lose the focus.
export const enable = (button, isEnabled) => button.setAttribute("aria-disabled", !isEnabled);

// The action does not run while the button is disabled, or while it is still running.
export function onPress(button, action) {
  button.addEventListener("click", async (event) => {
    // The second click of a double click counts as none.
    if (button.ariaDisabled === "true" || button.ariaBusy === "true" || event.detail > 1) return;
    button.ariaBusy = "true";
    try {
      await action();
    } finally {
      button.ariaBusy = "false";
    }
  });
}
