// One connector: its state and buttons, its charts and its partitions.

import { Chart } from "./chart.js";
import { ask, poll } from "./client.js";
import { $, duration, element, enable, fill, notify, number, onPress, plural, write } from "./dom.js";
import { toneOfState } from "./overview.js";

const PARTITIONS_INTERVAL_MS = 2000;
const REFUSAL_SHOWN_MS = 20_000;
const COUNTS = ["written", "duplicates", "filtered", "rejected"];

const charts = [
  new Chart("read", () => "records/s"),
  new Chart("duplicates", (point) => (point?.read ? `records/s, ${Math.round((100 * point.duplicates) / point.read)}%` : "records/s")),
  new Chart("lag", (point) => (point?.lag ? `record${point.lag === 1 ? "" : "s"}, ${duration(point.lag_ms)} behind` : "records")),
];

// What is known of the connector in view. An answer for an earlier view is dropped.
let view = {};

function summaryOf({ config, workers }) {
  const source = config.topics ?? config.topics_regex ?? "";
  const within = /^forever$/i.test(config["dedup.ttl"]) ? ", with no time limit" : ` within ${config["dedup.ttl"]}`;
  const dedup = config["dedup.id"] ? [`once per ${config["dedup.id"] === "auto" ? "event" : config["dedup.id"]}${within}`] : [];
  const states = [...new Set(workers.map(({ state }) => state))].sort();
  const places = states.map((state) => `${state} on ${plural(workers.filter((w) => w.state === state).length, "worker")}`);
  return [`${source} → ${config["sink.type"] ?? ""}`, ...dedup, ...(workers.length > 1 ? [places.join(", ")] : [])].join(" · ");
}

function errorNotice({ worker, state, error }, now) {
  const since = (time) => duration(Math.max(now - time, 0));
  let [tone, heading] = state === "failed" ? ["bad", `Failed ${since(error.at)} ago`] : ["", `Retrying for ${since(error.at)}`];
  if (!error.is_current) [tone, heading] = ["past", `Last error: ended ${since(error.until)} ago, after ${duration(error.until - error.at)}`];
  return element("p", { class: `notice ${tone}` }, element("small", {}, `${heading}, on ${worker}`), element("span", {}, error.text));
}

export function showConnector(connector, now) {
  write("#name", connector.name);
  write("#state", connector.state);
  $("#state").dataset.tone = toneOfState(connector.state);
  write("#summary", summaryOf(connector));
  enable($("#pause"), connector.should_run);
  enable($("#resume"), !connector.should_run);
  enable($("#restart"), connector.should_run);
  const { refusal } = view;
  if (refusal && (refusal.shouldRun === connector.should_run || Date.now() - refusal.at > REFUSAL_SHOWN_MS)) {
    view.refusal = null;
    notify("#refusal", null);
  }
  fill($("#errors"), connector.workers.filter(({ error }) => error).map((place) => errorNotice(place, now)));
  for (const chart of charts) chart.show(connector.history);
  fill($("#config dl"), Object.entries(connector.config).flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]));
}

function showPartitions({ partitions, lag_problem }) {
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
  notify("#partitions .notice", lag_problem && `The lag is not known, since Kafka does not answer: ${lag_problem}`);
}

async function refreshPartitions() {
  const asker = view;
  if (!asker.name) return;
  try {
    const answer = await ask(`connectors/${asker.name}/partitions`);
    if (asker === view) showPartitions(answer);
  } catch (error) {
    if (asker === view) notify("#partitions .notice", `The ledger cannot be read now: ${error.message}`);
  }
}

export function selectConnector(name) {
  view = { name };
  for (const part of ["#partitions tbody", "#partitions tfoot", "#partitions small"]) $(part).replaceChildren();
  for (const notice of ["#refusal", "#partitions .notice"]) notify(notice, null);
  refreshPartitions();
}

// `shouldRun` is what the overview shows once the action has taken effect, if it shows that.
async function act(action, method, shouldRun) {
  const asker = view;
  asker.refusal = null;
  notify("#refusal", null);
  try {
    await ask(`connectors/${asker.name}/${action}`, { method });
  } catch (error) {
    if (asker !== view) return;
    asker.refusal = { shouldRun, at: Date.now() };
    const doubt = `It is not known whether the request to ${action} took effect: ${error.message}`;
    notify("#refusal", error.isInDoubt ? doubt : `Could not ${action}: ${error.message}`);
  }
}

// `refresh` brings the connector's state up to date.
export function setUpConnector(refresh) {
  for (const [action, method, shouldRun] of [["pause", "PUT", false], ["resume", "PUT", true], ["restart", "POST"]]) {
    onPress($(`#${action}`), () => act(action, method, shouldRun).then(refresh));
  }
  poll(refreshPartitions, PARTITIONS_INTERVAL_MS);
}
