// Calls to the service. A refusal becomes a Problem whose message a person can act on.
import { element } from "./dom.js";
import { clearMessage, showMessage } from "./messages.js";
import { clickEnded } from "./press.js";

export class Problem extends Error {
  /** `remedy` is a link or a button to show after the message. */
  constructor(message, document = {}, remedy = "") {
    super(message);
    this.document = document;
    this.remedy = remedy;
  }

  /** Whether the same request could succeed later. */
  get mayPass() {
    return this.document.status >= 500;
  }

  /** Whether the server or its database is down, which says nothing about the request. */
  get isOutage() {
    return [502, 503].includes(this.document.status);
  }
}

/**
 * The answer to a request, as {status, headers, text(), json(), blob()}.
 * A plain object is sent as JSON, and FormData as it is.
 */
export async function request(method, path, body, signal) {
  const answer = await receive(method, path, body, signal).catch(() => null);
  await clickEnded();
  if (!answer) {
    const message = "The server does not answer. Check that `queuetune serve` is still running.";
    throw new Problem(message, { status: 503 });
  }
  const { ok, status } = answer;
  if (ok) return answer;
  if (status === 401) throw new Problem("Your session has ended. ", {}, signInLink());
  const problem = await answer.json().catch(() => ({ status }));
  throw new Problem(problem.detail ?? `The server answered ${status}.`, problem);
}

/** The whole body is read here, so that no press can begin between an answer and its drawing. */
async function receive(method, path, body, signal) {
  const asJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(path, {
    method,
    signal,
    body: asJson ? JSON.stringify(body) : body,
    headers: {
      "X-Requested-With": "dashboard",
      ...(asJson && { "Content-Type": "application/json" }),
    },
  });
  const { ok, status, headers } = response;
  const bytes = await response.arrayBuffer();
  const text = async () => new TextDecoder().decode(bytes);
  const json = async () => JSON.parse(await text());
  return { ok, status, headers, text, json, blob: async () => new Blob([bytes]) };
}

function signInLink() {
  const href = `/login?next=${encodeURIComponent(location.pathname + location.search)}`;
  return element("a", { href }, "Sign in again");
}

export const get = async (path) => (await request("GET", path)).json();
export const getText = async (path) => (await request("GET", path)).text();
export const postText = async (...call) => (await request("POST", ...call)).text();
export const post = async (path, body) => (await request("POST", path, body)).json();

/** Gives [result] or [undefined, problem]. Other errors are bugs and pass on. */
export async function attempt(action) {
  try {
    return [await action()];
  } catch (error) {
    if (error instanceof Problem) return [undefined, error];
    throw error;
  }
}

/**
 * Show a problem in `box`, or with none, empty the box.
 * The words of an outage last only as long as it does. After it, `resume` is called if there is
 * one, and otherwise the box says that what failed can be tried again.
 */
export function showProblem(box, problem, resume) {
  clearMessage(box);
  if (!problem) return;
  showMessage(box, problem);
  const words = box.firstChild;
  box.append(problem.remedy);
  if (!problem.isOutage) return;
  serverIsBack().then(() => {
    if (words.parentNode !== box) return;
    if (resume) return (clearMessage(box), resume());
    words.textContent = "The server is back. That did not go through, so try it again.";
    box.classList.add("over");
  });
}

const PROBE_MS = 2000;
let outage = null;

function serverIsBack() {
  async function probe() {
    do await new Promise((resolve) => setTimeout(resolve, PROBE_MS));
    while (document.hidden || (await attempt(() => request("GET", "/healthz")))[1]);
    outage = null;
  }
  return (outage ??= probe());
}

/** Run an action, and show its Problem, if any, in `box`. */
export async function reporting(box, action, resume) {
  clearMessage(box);
  const [result, problem] = await attempt(action);
  if (problem) showProblem(box, problem, resume);
  return result;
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
