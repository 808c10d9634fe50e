// What became of every copy of one message.

import { ask } from "./client.js";
import { $, element, fill, notify, placeOf } from "./dom.js";

const TIMEOUT_MS = 30_000;
const TONES = { written: "good", duplicate: "calm", rejected: "bad", unknown: "warn" };

let name = null;
// An answer to an earlier request is dropped.
let latest = null;

function remarkOn({ reason, winner, differs, tombstone, source }) {
  const body = differs === null ? "" : differs ? ", with another body" : ", with the same body";
  return [winner && `of ${placeOf(winner)}${body}`, reason, tombstone && "(tombstone)", source === "ledger" && "(from the ledger)"].filter(Boolean).join(" ");
}

const item = (copy) =>
  element(
    "li", {},
    element("small", {}, new Date(copy.timestamp).toLocaleString()),
    element("code", {}, placeOf(copy)),
    element("span", { class: "state", "data-tone": TONES[copy.outcome] ?? "quiet" }, copy.outcome),
    element("span", {}, remarkOn(copy)),
  );

function tell(text, tone = "past") {
  notify("#trace .notice", text);
  $("#trace .notice").className = `notice ${tone}`;
}

async function trace(event) {
  event.preventDefault();
  const asked = (latest = new URLSearchParams(new FormData(event.target)));
  $("#trace ol").replaceChildren();
  tell("Looking…");
  try {
    const { copies, gap } = await ask(`connectors/${name}/trace?${asked}`, { timeoutMs: TIMEOUT_MS });
    if (asked !== latest) return;
    fill($("#trace ol"), copies.map(item));
    if (gap) return tell(`There may be more copies: ${gap}`, "");
    tell(copies.length > 0 ? null : "The ledger does not have this ID, and nor does any record that was read.");
  } catch (error) {
    if (asked === latest) tell(`Could not trace it: ${error.message}`, "bad");
  }
}

export function selectTrace(connector) {
  [name, latest] = [connector, null];
  $("#id-parts").replaceChildren();
  $("#trace ol").replaceChildren();
  tell(null);
}

// Shows a box for each part of dedup.id.
export function showTrace({ id_parts: parts, config }) {
  $("#trace").hidden = parts === 0;
  const box = (_, i) => {
    const label = parts > 1 ? `Part ${i + 1} of the ID` : "The message's ID";
    const hint = config["dedup.id"] === "auto" ? "ID, as preview shows it" : (config["dedup.id"]?.split(",")[i] ?? label);
    return element("input", { name: "id", required: "", "aria-label": label, placeholder: hint, autocomplete: "off" });
  };
  fill($("#id-parts"), Array.from({ length: parts }, box));
}

export const setUpTrace = () => $("#trace form").addEventListener("submit", trace);
