// The status page. Whatever the worker sends becomes text, and never markup.

import { Chart } from "./chart.js";

const OVERVIEW_INTERVAL_MS = 1000;
const LEDGER_INTERVAL_MS = 2000;
// Reading letters can be dear, and in a flood their count never rests.
const LETTERS_INTERVAL_MS = 6000;
const LETTERS_PER_PAGE = 25;
const TIMEOUT_MS = 25_000;
const COUNTS = ["written", "duplicates", "filtered", "rejected"];

const $ = (selector) => document.querySelector(selector);
const number = (value) => value?.toLocaleString("en") ?? "–";
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const charts = [
  new Chart("read", () => "records/s"),
  new Chart("duplicates", (point) => (point?.read ? `records/s, ${Math.round((100 * point.duplicates) / point.read)}%` : "records/s")),
  new Chart("lag", (point) => (point?.lag ? `record${point.lag === 1 ? "" : "s"}, ${duration(point.lag_ms)} behind` : "records")),
];

// What is known of the connector in view. An answer for an earlier view is dropped.
let view = {};

function duration(ms) {
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  const [size, unit] = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"]].find(([size]) => ms >= 2 * size) ?? [1000, "s"];
  return `${Math.round(ms / size)} ${unit}`;
}

function element(name, attributes, ...children) {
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

function fill(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => (old[i] ? update(old[i], child) : parent.append(child)));
  for (const extra of old.slice(children.length)) extra.remove();
}

const write = (selector, text) => fill($(selector), [new Text(text)]);

function notify(selector, text) {
  write(selector, text ?? "");
  $(selector).hidden = !text;
}

async function ask(path, method = "GET") {
  // The page's own address may hold a password, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.message ?? `status ${response.status}`);
  return body;
}

function showList(connectors) {
  const link = ({ name, state, history }) => {
    const rate = state === "running" ? ` · ${number(history.at(-1)?.read)}/s` : "";
    const attributes = { href: `#${name}`, "data-state": state, "aria-current": name === view.name };
    return element("a", attributes, element("b", {}, name), element("small", {}, state + rate));
  };
  fill($("#connectors"), connectors.map(link));
}

function summaryOf({ config, workers }) {
  const source = config.topics ?? config.topics_regex ?? "";
  const dedup = config["dedup.id"] ? [`once per ${config["dedup.id"]} within ${config["dedup.ttl"]}`] : [];
  const states = [...new Set(workers.map(({ state }) => state))].sort();
  const places = states.map((state) => `${state} on ${plural(workers.filter((w) => w.state === state).length, "worker")}`);
  return [`${source} → ${config["sink.type"] ?? ""}`, ...dedup, ...(workers.length > 1 ? [places.join(", ")] : [])].join(" · ");
}

function errorNotice({ worker, state, error }, now) {
  const age = duration(Math.max(now - error.at, 0));
  const tone = !error.is_current ? "past" : state === "failed" ? "bad" : "";
  const heading = !error.is_current ? `Last error, ${age} ago` : state === "failed" ? `Failed ${age} ago` : `Retrying for ${age}`;
  return element("p", { class: `notice ${tone}` }, element("small", {}, `${heading}, on ${worker}`), element("span", {}, error.text));
}

function showConnector(connector, now) {
  document.title = `${connector.name}: ${connector.state} · oncesink`;
  write("#name", connector.name);
  write("#state", connector.state);
  $("#state").dataset.state = connector.state;
  write("#summary", summaryOf(connector));
  $("#pause").hidden = $("#restart").hidden = !connector.should_run;
  $("#resume").hidden = connector.should_run;
  fill($("#errors"), connector.workers.filter(({ error }) => error).map((place) => errorNotice(place, now)));
  for (const chart of charts) chart.show(connector.history);
  write("#letters footer code", `oncesink dead-letters replay ${connector.command_target}`);
  fill($("#config dl"), Object.entries(connector.config).flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]));
}

function showPartitions(partitions) {
  const cells = (values) => values.map((value) => element("td", { class: "number" }, number(value)));
  const row = (p) =>
    element(
      "tr", {},
      element("td", {}, `${p.topic}:${p.partition}`, element("small", {}, p.note ?? "")),
      ...cells([p.position, p.lag, ...COUNTS.map((key) => p[key])]),
      element("td", { title: p.owner ?? "" }, p.owner?.replace(/\/\w+$/, "") ?? "–"),
    );
  const sum = (key) => (partitions.some((p) => p[key] === null) ? null : partitions.reduce((total, p) => total + p[key], 0));
  const totals = element("tr", {}, element("td", { colspan: 2 }, "All"), ...cells(["lag", ...COUNTS].map(sum)), element("td", {}));
  fill($("#partitions tbody"), partitions.map(row));
  fill($("#partitions tfoot"), partitions.length > 1 ? [totals] : []);
  write("#partitions small", partitions.length ? "as the ledger has them" : "none yet");
  return sum("rejected");
}

function letterItem(letter) {
  const bytes = (part, name) => (part[name] ?? "null") + (part[`${name}_encoding`] ? " (base64)" : "");
  const withheld = "(not shown, since the connector hashes or masks fields; oncesink dead-letters list has it)";
  const value = letter.value === null ? "(tombstone)" : bytes(letter, "value");
  const more = letter.withheld ? [] : [`key: ${bytes(letter, "key")}`, ...letter.headers.map((header) => `${bytes(header, "key")}: ${bytes(header, "value")}`)];
  if (letter.truncated) more.push("(cut short; oncesink dead-letters list --json has all of it)");
  const summary = element(
    "summary", {},
    element("small", {}, new Date(letter.rejected_at).toLocaleString()),
    element("code", {}, `${letter.topic}:${letter.partition}:${letter.offset}`),
    element("span", {}, letter.reason),
    element("pre", {}, letter.withheld ? withheld : value),
  );
  return element("li", {}, element("details", {}, summary, element("pre", {}, more.join("\n"))));
}

function showLetters({ dead_letters: letters, next }) {
  view.next = next;
  fill($("#letters ol"), letters.map(letterItem));
  write("#letters small", next || view.from ? `${letters.length} of them, by partition and offset` : String(letters.length || "none"));
  $("#letters footer").hidden = letters.length === 0 && !view.from;
  $("#first").hidden = !view.from;
  $("#next").hidden = !next;
}

// Shows the answer in a section, or why there is none.
async function load(section, route, show) {
  const asker = view;
  try {
    const answer = await ask(`connectors/${asker.name}/${route}`);
    if (asker !== view) return;
    notify(`${section} .notice`, null);
    return show(answer);
  } catch (error) {
    if (asker === view) notify(`${section} .notice`, `The ledger cannot be read now: ${error.message}`);
  }
}

function loadLetters(from = view.from) {
  Object.assign(view, { from, lettersAt: Date.now() });
  return load("#letters", `dead-letters?${new URLSearchParams({ limit: LETTERS_PER_PAGE, ...(from && { from }) })}`, showLetters);
}

async function refreshLedger() {
  const asker = view;
  if (!asker.name) return;
  const rejected = await load("#partitions", "partitions", ({ partitions }) => showPartitions(partitions));
  if (rejected === undefined || rejected === asker.rejected || Date.now() - asker.lettersAt < LETTERS_INTERVAL_MS) return;
  asker.rejected = rejected;
  await loadLetters();
}

function select(name) {
  view = { name };
  for (const part of ["#partitions tbody", "#partitions tfoot", "#partitions small", "#letters ol", "#letters small"]) $(part).replaceChildren();
  for (const notice of ["#refusal", "#partitions .notice", "#letters .notice"]) notify(notice, null);
  $("#letters footer").hidden = true;
  refreshLedger();
}

async function refreshOverview() {
  const asker = view;
  let overview;
  try {
    overview = await ask(`ui/overview?${new URLSearchParams({ connector: asker.name ?? "" })}`);
  } catch (error) {
    return notify("#outage", `The worker does not answer (${error.message}). What is shown is out of date.`);
  }
  if (asker !== view) return;
  const { connectors } = overview;
  const wanted = connectors.find(({ name }) => `#${name}` === location.hash) ?? connectors[0];
  if (wanted?.name !== view.name) {
    select(wanted?.name);
    return refreshOverview();
  }
  notify("#outage", overview.problem);
  const cluster = overview.cluster ? `Cluster ${overview.cluster}, ${plural(overview.workers, "worker")}` : "No cluster: this worker only";
  write("#about", `${cluster}\n${overview.worker}\noncesink ${overview.version}`);
  showList(connectors);
  $("#none").hidden = Boolean(wanted || overview.problem);
  $("#connector").hidden = !wanted;
  if (wanted) showConnector(wanted, overview.now);
}

async function act(action, method) {
  const button = $(`#${action}`);
  button.disabled = true;
  await ask(`connectors/${view.name}/${action}`, method).then(
    () => notify("#refusal", null),
    (error) => notify("#refusal", `Could not ${action}: ${error.message}`),
  );
  await refreshOverview();
  button.disabled = false;
}

async function repeat(refresh, intervalMs) {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(repeat, intervalMs, refresh, intervalMs);
  }
}

$("#pause").onclick = () => act("pause", "PUT");
$("#resume").onclick = () => act("resume", "PUT");
$("#restart").onclick = () => act("restart", "POST");
$("#first").onclick = () => loadLetters(null);
$("#reload").onclick = () => loadLetters();
$("#next").onclick = () => loadLetters(view.next);
addEventListener("hashchange", refreshOverview);
repeat(refreshOverview, OVERVIEW_INTERVAL_MS);
repeat(refreshLedger, LEDGER_INTERVAL_MS);
