// The status page: it follows the worker, and shows the view that the address names.

import { ask, poll, query } from "./client.js";
import { selectConnector, setUpConnector, showConnector } from "./connector.js";
import { $, duration, plural, write } from "./dom.js";
import { selectLetters, setUpLetters, showLetterCommand } from "./letters.js";
import { headlineOf, showList, showOverview } from "./overview.js";
import { selectTrace, setUpTrace, showTrace } from "./trace.js";

const INTERVAL_MS = 1000;
// The worker answers this from memory, so a slow answer means that it is frozen.
const TIMEOUT_MS = 3000;

// The connector whose parts are loaded.
let selected = null;
let answeredAt = Date.now();
let requests = 0;
let newestAnswered = 0;

const wantedName = () => location.hash.slice(1);

function showBanner(text, { isStale = false, needsToken = false } = {}) {
  write("#outage span", text);
  $("#outage").hidden = !text;
  $("#sign-in").hidden = !needsToken;
  document.body.classList.toggle("stale", isStale);
}

function showFailure(error) {
  const needsToken = error.status === 401;
  const cause = needsToken ? "The worker no longer takes this token." : `The worker does not answer: ${error.message}.`;
  showBanner(`${cause} What is shown is ${duration(Date.now() - answeredAt)} old.`, { isStale: true, needsToken });
  document.title = `${needsToken ? "Signed out" : "No answer"} · oncesink`;
}

function select(name) {
  if (name === selected) return;
  selected = name;
  for (const part of [selectConnector, selectLetters, selectTrace]) part(name);
}

function show(overview, name) {
  const { connectors } = overview;
  const connector = connectors.find((one) => one.name === name);
  const cluster = overview.cluster ? `Cluster ${overview.cluster}, ${plural(overview.workers, "worker")}` : "No cluster: this worker only";
  showBanner(overview.problem);
  write("#about", `${cluster}\n${overview.worker}\noncesink ${overview.version}`);
  document.title = [headlineOf(connectors), connector && `${name}: ${connector.state}`, "oncesink"].filter(Boolean).join(" · ");
  showList(connectors, name);
  select(connector?.name ?? null);
  $("#overview").hidden = Boolean(name);
  $("#connector").hidden = !connector;
  $("#unknown").hidden = !name || Boolean(connector);
  write("#unknown span", `There is no connector named “${name}”.`);
  if (!name) showOverview(overview);
  if (!connector) return;
  showConnector(connector, overview.now);
  showLetterCommand(connector.command_target);
  showTrace(connector);
}

async function refresh() {
  const [name, request] = [wantedName(), ++requests];
  try {
    const overview = await ask(`ui/overview?${query({ connector: name })}`, { timeoutMs: TIMEOUT_MS });
    if (request < newestAnswered || name !== wantedName()) return;
    [newestAnswered, answeredAt] = [request, Date.now()];
    show(overview, name);
  } catch (error) {
    if (request > newestAnswered) showFailure(error);
  }
}

addEventListener("hashchange", async () => {
  // Another connector's buttons must not stay under the new address.
  $("#connector").hidden = true;
  select(null);
  await refresh();
  scrollTo(0, 0);
  $("article:not([hidden]) h1")?.focus({ preventScroll: true });
});
$("#sign-in").addEventListener("click", () => location.reload());
setUpConnector(refresh);
setUpLetters();
setUpTrace();
poll(refresh, INTERVAL_MS);
