// A connector's dead letters: finding, grouping, replaying, mending and purging them.

import { ask, poll, query } from "./client.js";
import { closeDialog, confirm } from "./dialog.js";
import { $, element, enable, fillByKey, notify, number, onPress, placeOf, plural, write } from "./dom.js";

const LETTERS_PER_PAGE = 25;
const INTERVAL_MS = 3000;
// Counting many letters is dear, so polls take no more than this share of the time.
const REST_PER_POLL = 5;
const CHANGE_TIMEOUT_MS = 65_000;
const OUTCOME_SHOWN_MS = 20_000;
const WITHHELD = "(not shown, since the connector hashes or masks fields; oncesink dead-letters list has it)";

const list = $("#letters ol");
const searchBox = $("#letters input");

// What is asked for. `starts` has where each page up to this one begins. It is replaced on any
// change, and an answer for an earlier one is dropped.
let view = {};
let next = null;
let outcomeTimer;

const route = (rest) => `connectors/${view.name}/dead-letters${rest}`;
const filters = () => Object.fromEntries(query({ search: view.search, kind: view.kind }));

function item(letter) {
  const place = placeOf(letter);
  const bytes = (part, name) => (part[name] ?? "null") + (part[`${name}_encoding`] ? " (base64)" : "");
  const value = letter.value === null ? "(tombstone)" : bytes(letter, "value");
  const more = letter.withheld ? [] : [`key: ${bytes(letter, "key")}`, ...letter.headers.map((header) => `${bytes(header, "key")}: ${bytes(header, "value")}`)];
  if (letter.truncated) more.push("(cut short; oncesink dead-letters list --json has all of it)");
  const summary = element(
    "summary", {},
    element("small", {}, new Date(letter.rejected_at).toLocaleString()),
    element("code", {}, place),
    element("span", {}, letter.reason),
    element("pre", {}, letter.withheld ? WITHHELD : value),
  );
  const button = (label, action, className = "") => {
    const node = element("button", { class: className }, label);
    onPress(node, () => begin(() => action(place)));
    return node;
  };
  const actions = element(
    "div", { class: "actions" },
    button("Replay", () => askToReplay({ records: [place] })),
    button("Mend", askToMend),
    button("Purge", () => askToPurge({ records: [place] }), "danger"),
  );
  // A recreated topic may have two letters at one place.
  return element("li", { "data-key": `${place} ${letter.rejected_at}` }, element("details", {}, summary, element("pre", {}, more.join("\n")), actions));
}

function kindButton({ kind, count }) {
  const button = element("button", { "data-key": kind, "aria-pressed": kind === view.kind }, element("b", {}, number(count)), element("span", {}, kind));
  onPress(button, () => change({ kind: view.kind === kind ? "" : kind, starts: [null] }));
  return button;
}

function show(page, summary) {
  const total = view.kind ? (summary.kinds.find(({ kind }) => kind === view.kind)?.count ?? 0) : summary.total;
  const isFiltered = Boolean(view.search || view.kind);
  const atLeast = summary.complete ? "" : "at least ";
  next = page.next;
  write("#letters h2 small", total === 0 && summary.complete ? (isFiltered ? "none match" : "none") : `${atLeast}${number(total)}${isFiltered ? " match" + (total === 1 ? "es" : "") : ""}`);
  // The chosen kind stays in the list, so that it can be chosen away again.
  const isListed = !view.kind || summary.kinds.some(({ kind }) => kind === view.kind);
  fillByKey($("#kinds"), [...summary.kinds, ...(isListed ? [] : [{ kind: view.kind, count: 0 }])].map(kindButton));
  fillByKey(list, page.dead_letters.map(item));
  const pages = Math.max(Math.ceil(total / LETTERS_PER_PAGE), view.starts.length + (next ? 1 : 0));
  write("#page", `Page ${view.starts.length} of ${atLeast}${number(pages)}`);
  enable($("#previous"), view.starts.length > 1);
  enable($("#next"), Boolean(next));
  write("#replay-all", isFiltered ? "Replay these" : "Replay all");
  write("#purge-all", isFiltered ? "Purge these" : "Purge all");
  $("#letters footer").hidden = total === 0 && summary.complete;
  $("#letters form").hidden = summary.total === 0 && summary.complete && !isFiltered;
}

// Returns false if it has failed.
async function refresh() {
  const asker = view;
  if (!asker.name) return true;
  try {
    const [page, summary] = await Promise.all([
      ask(route(`?${query({ ...filters(), limit: LETTERS_PER_PAGE, from: asker.starts.at(-1) })}`)),
      ask(route(`/summary?${query({ search: asker.search })}`)),
    ]);
    if (asker !== view) return true;
    // The page's letters may all be gone.
    if (page.dead_letters.length === 0 && !page.next && asker.starts.length > 1) return change({ starts: asker.starts.slice(0, -1) });
    notify("#letters > .notice", null);
    show(page, summary);
    return true;
  } catch (error) {
    if (asker === view) notify("#letters > .notice", `The letters cannot be read now: ${error.message}`);
    return false;
  }
}

async function change(changes) {
  view = { ...view, ...changes };
  const isRead = await refresh();
  list.scrollTop = 0;
  if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  return isRead;
}

function tell(text, tone) {
  notify("#outcome", text);
  $("#outcome").className = `notice ${tone}`;
  clearTimeout(outcomeTimer);
  outcomeTimer = setTimeout(() => notify("#outcome", null), OUTCOME_SHOWN_MS);
}

// Runs the first step of a change, which only asks.
async function begin(step) {
  try {
    await step();
  } catch (error) {
    tell(`Nothing was changed: ${error.message}`, "bad");
  }
}

// Asks what a change would cover. What it returns makes the change, to no letter that came since.
async function rehearse(action, choice) {
  const { name } = view;
  const post = (body) => ask(`connectors/${name}/dead-letters/${action}`, { method: "POST", body, timeoutMs: CHANGE_TIMEOUT_MS });
  const plan = await post({ ...choice, dry_run: true });
  if (name !== view.name) throw new Error("another connector is in view");
  if (plan.count === 0) throw new Error("those letters are gone");
  return { ...plan, run: (more) => post({ ...choice, rejected_before: plan.rejected_before, ...more }) };
}

async function conclude(text) {
  closeDialog();
  tell(text, "good");
  await refresh();
  // The button that had the focus may have gone with its letter.
  if (!$("#letters").contains(document.activeElement) || !document.activeElement.checkVisibility()) $("#outcome").focus();
}

async function replay(plan, more) {
  const { count, left_over } = await plan.run({ force: Boolean(plan.risk), ...more });
  const rest = left_over > 0 ? ` Replay the other ${number(left_over)} once these are done.` : "";
  await conclude(`Marked ${plural(count, "dead letter")}. A running worker replays them now, and any that is rejected again stays.${rest}`);
}

async function askToReplay(choice) {
  const plan = await rehearse("replay", choice);
  confirm({
    question: `Replay ${plural(plan.count, "dead letter")}?`,
    consequence: plan.risk ? `Take care: ${plan.risk}.` : "Each that is good now is delivered, after the records that followed it. That cannot be undone.",
    verb: plan.risk ? "Replay anyway" : "Replay",
    isDangerous: Boolean(plan.risk),
    act: () => replay(plan),
  });
}

async function askToMend(place) {
  const [plan, page] = await Promise.all([rehearse("replay", { records: [place] }), ask(route(`?${query({ limit: 1, from: place })}`))]);
  const value = page.dead_letters[0]?.whole_value;
  const unseen = value === null ? " Its value cannot be shown whole here, so write all of it anew." : "";
  confirm({
    question: `Mend ${place}`,
    consequence: `This value is delivered in place of the record's, under the same ID. That cannot be undone.${unseen}${plan.risk ? ` Take care: ${plan.risk}.` : ""}`,
    verb: "Replay this value",
    isDangerous: Boolean(plan.risk),
    text: value ?? "",
    act: (text) => replay(plan, { value: text }),
  });
}

async function askToPurge(choice) {
  const plan = await rehearse("purge", choice);
  const copies = plan.copies_remain_in ? ` Their copies in the topic ${plan.copies_remain_in} remain.` : "";
  confirm({
    question: `Purge ${plural(plan.count, "dead letter")}?`,
    consequence: `They are deleted for good, and will never be delivered.${copies}`,
    verb: "Purge",
    isDangerous: true,
    act: async () => conclude(`Purged ${plural((await plan.run()).count, "dead letter")}.`),
  });
}

export function selectLetters(name) {
  closeDialog();
  searchBox.value = "";
  for (const part of ["#letters ol", "#kinds", "#letters h2 small"]) $(part).replaceChildren();
  for (const notice of ["#letters > .notice", "#outcome"]) notify(notice, null);
  $("#letters footer").hidden = true;
  view = { name, search: "", kind: "", starts: [null] };
  refresh();
}

export const showLetterCommand = (target) => write("#letters footer code", `oncesink dead-letters list ${target}`);

export function setUpLetters() {
  const search = () => change({ search: searchBox.value.trim(), starts: [null] });
  const everyShown = () => (view.search || view.kind ? filters() : { all: true });
  $("#outcome").tabIndex = -1;
  $("#letters form").addEventListener("submit", (event) => {
    event.preventDefault();
    search();
  });
  searchBox.addEventListener("input", () => searchBox.value === "" && search());
  onPress($("#previous"), () => change({ starts: view.starts.slice(0, -1) }));
  onPress($("#next"), () => change({ starts: [...view.starts, next] }));
  onPress($("#replay-all"), () => begin(() => askToReplay(everyShown())));
  onPress($("#purge-all"), () => begin(() => askToPurge(everyShown())));
  poll(refresh, INTERVAL_MS, REST_PER_POLL);
}
