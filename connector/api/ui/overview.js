// The list of all connectors, with trouble first.

import { $, duration, element, fillByKey, number, plural, write } from "./dom.js";

const BEHIND_MS = 30_000;
// From the worst to the best.
const TONES = ["bad", "warn", "quiet", "calm", "good"];

const latest = (connector) => connector.history.at(-1) ?? {};

export function toneOfState(state) {
  return { failed: "bad", retrying: "warn", paused: "quiet", stopped: "quiet", running: "good" }[state] ?? "calm";
}

// Returns what needs a look, the worst first.
function troublesOf(connector) {
  const { state, letters, problem } = connector;
  const { lag, lag_ms } = latest(connector);
  return [
    ["failed", "retrying"].includes(state) && state,
    lag > 0 && lag_ms >= BEHIND_MS && `${duration(lag_ms)} behind`,
    letters > 0 && plural(letters, "dead letter"),
    problem && "cannot be measured",
  ].filter(Boolean);
}

function toneOf(connector) {
  return connector.state !== "failed" && troublesOf(connector).length > 0 ? "warn" : toneOfState(connector.state);
}

// It is empty if no connector needs a look.
export function headlineOf(connectors) {
  const failed = connectors.filter(({ state }) => state === "failed").length;
  const others = connectors.filter((connector) => troublesOf(connector).length > 0).length - failed;
  return [failed > 0 && `${failed} failed`, others > 0 && `${others} ${others === 1 ? "needs" : "need"} a look`].filter(Boolean).join(", ");
}

function byTrouble(a, b) {
  const rank = (connector) => 2 * TONES.indexOf(toneOf(connector)) - (connector.state === "retrying" ? 1 : 0);
  return rank(a) - rank(b) || a.name.localeCompare(b.name);
}

export function showList(connectors, inView) {
  const link = (connector) => {
    const { name, state } = connector;
    const usual = state === "running" ? `running · ${number(latest(connector).read)}/s` : state;
    const troubles = troublesOf(connector);
    const attributes = { href: `#${name}`, "data-key": name, "data-tone": toneOf(connector), "aria-current": name === inView };
    const note = troubles.length === 0 ? usual : [...new Set([...(state === "running" ? [] : [state]), ...troubles])].join(" · ");
    return element("a", attributes, element("b", {}, name), element("small", {}, note));
  };
  fillByKey($("#connectors"), connectors.map(link));
  $("#home").setAttribute("aria-current", !inView);
  $("#home").dataset.tone = TONES[Math.min(TONES.length - 1, ...connectors.filter((one) => troublesOf(one).length > 0).map((one) => TONES.indexOf(toneOf(one))))];
  write("#home small", headlineOf(connectors) || plural(connectors.length, "connector"));
}

function row(connector) {
  const { name, state, letters, problem, workers } = connector;
  const { lag, lag_ms, read } = latest(connector);
  const cell = (label, text, isAmiss) => element("span", { "data-label": label, class: isAmiss ? "amiss" : "" }, text);
  const cause = workers.find(({ error }) => error?.is_current)?.error.text ?? problem;
  const link = element(
    "a", { href: `#${name}`, class: "row", "data-tone": toneOf(connector) },
    element("b", {}, name),
    element("span", {}, element("span", { class: "state", "data-tone": toneOfState(state) }, state)),
    cell("Lag", lag > 0 ? `${number(lag)} · ${duration(lag_ms)}` : number(lag), lag > 0 && lag_ms >= BEHIND_MS),
    cell("Dead letters", number(letters), letters > 0),
    cell("Records/s", number(read)),
    element("small", {}, cause),
  );
  return element("li", { "data-key": name }, link);
}

export function showOverview({ connectors, problem }) {
  $("#none").hidden = connectors.length > 0 || Boolean(problem);
  $("#overview section").hidden = connectors.length === 0;
  write("#headline", `${plural(connectors.length, "connector")}: ${headlineOf(connectors) || "none needs a look"}`);
  fillByKey($("#overview ol"), connectors.toSorted(byTrouble).map(row));
}
