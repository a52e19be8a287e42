// Calls to the service. A refusal becomes a Problem whose message a person can act on.

export class Problem extends Error {
  constructor(message, document = {}) {
    super(message);
    this.document = document;
  }
}

/** The response to a request. A plain object is sent as JSON, and FormData as it is. */
export async function request(method, path, body) {
  const asJson = body !== undefined && !(body instanceof FormData);
  let response;
  try {
    response = await fetch(path, {
      method,
      body: asJson ? JSON.stringify(body) : body,
      headers: asJson ? { "Content-Type": "application/json" } : {},
    });
  } catch {
    throw new Problem("The server does not answer. Check that queuetune serve is still running.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `The server answered ${response.status}.`, problem);
}

export const get = async (path) => (await request("GET", path)).json();
export const getText = async (path) => (await request("GET", path)).text();
export const post = async (path, body) => (await request("POST", path, body)).json();

/** Run an action, and show its Problem, if any, in `box`. Other errors are bugs and pass on. */
export async function reporting(box, action) {
  box.textContent = "";
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    box.textContent = error.message;
  }
}

/** Wrap a slow task so that one runs at a time, and calls made meanwhile become one more run. */
export function coalesced(task) {
  let running = null;
  let wanted = false;
  async function drain() {
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    wanted = true;
    return (running ??= drain());
  };
}
