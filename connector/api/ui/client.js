// Talks to the worker that has served the page.

const USUAL_TIMEOUT_MS = 12_000;

export class Failure extends Error {
  // With no status, no answer has come.
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  // A request to change something may then have done so.
  get isInDoubt() {
    return !this.status || this.status >= 500;
  }
}

export async function ask(path, { method = "GET", body, timeoutMs = USUAL_TIMEOUT_MS } = {}) {
  // The page's own address may hold a password, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  // With this header, a refused token does not make the browser ask for another at each poll.
  const headers = { "X-Requested-With": "oncesink", ...(body && { "Content-Type": "application/json" }) };
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(timeoutMs) });
    text = await response.text();
  } catch (error) {
    throw new Failure(error.name === "TimeoutError" ? `no answer came within ${timeoutMs / 1000} s` : "the worker cannot be reached");
  }
  const answer = text && response.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : null;
  if (response.status === 401) throw new Failure("the token is no longer valid", 401);
  if (!response.ok) throw new Failure(answer?.message ?? `the answer has status ${response.status}`, response.status);
  return answer;
}

// Leaves out the parameters that are empty.
export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

// Calls `refresh` while the page is in view, and rests longer after a call that was slow.
export function poll(refresh, intervalMs, restPerCall = 0) {
  let timer;
  let isRunning = false;
  async function run() {
    if (isRunning) return;
    clearTimeout(timer);
    isRunning = true;
    const began = performance.now();
    let rests = true;
    try {
      if (!document.hidden) rests = (await refresh()) !== false;
    } finally {
      isRunning = false;
      timer = setTimeout(run, Math.max(intervalMs, rests ? (performance.now() - began) * restPerCall : 0));
    }
  }
  document.addEventListener("visibilitychange", run);
  run();
}
