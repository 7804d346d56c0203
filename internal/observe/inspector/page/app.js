// Shows the page that the address names, and keeps it current.

import { cache } from "./cache.js";
import { cluster, clusters } from "./clusters.js";
import { h, morph } from "./dom.js";
import { controller, objects } from "./keys.js";
import { showLiveness } from "./liveness.js";
import { overview } from "./overview.js";
import { card, empty, link, query } from "./parts.js";
import { currentPlace, returnTo } from "./place.js";
import { timeline } from "./timeline.js";

// In milliseconds: the time between updates, and how long an answer may take until it is late, and until it is given up.
const period = 1000, patience = 2000, timeout = 30000;

const pages = new Map([
  ["", { section: "overview", render: overview }],
  ["controller", { section: "overview", render: controller }],
  ["clusters", { section: "overview", render: clusters, searches: "Find a cluster" }],
  ["cluster", { section: "overview", render: cluster }],
  ["objects", { section: "objects", render: objects, searches: "Find an object" }],
  ["object", { section: "objects", render: timeline }],
  ["cache", { section: "cache", render: cache }],
]);

const [main, search, live] = ["main", "#search", "#live"].map(selector => document.querySelector(selector));

// A Refusal is an answer of the operator's, such as that it knows no such controller.
class Refusal extends Error {}

class NoAnswer extends Error {}

async function ask(signal, endpoint, parameters = {}) {
  let response, body;
  try {
    response = await fetch(`api/v1/${endpoint}${query(parameters)}`, { signal });
    body = await response.json();
  } catch (cause) {
    throw new NoAnswer(endpoint, { cause });
  }
  if (!response.ok) throw Object.assign(new Refusal(body.message), { status: response.status });
  return body;
}

// route reads the address. Addresses with one subject are one page, whose list is filtered by another state.
function route() {
  const [, name, text] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const parameters = Object.fromEntries(new URLSearchParams(text));
  return { name, page: pages.get(name) ?? pages.get(""), parameters, subject: link(name, { ...parameters, state: "" }) };
}

// load returns the content of a page, or nothing if the operator doesn't answer.
async function load({ page, parameters }, signal) {
  try {
    return await page.render((...request) => ask(signal, ...request), parameters);
  } catch (error) {
    if (error instanceof NoAnswer) return null;
    if (!(error instanceof Refusal)) reportError(error);
    return card(error.status === 404 ? "Not found" : "This page can't be shown", null, empty(error.message));
  }
}

// status.opening holds from a change of the address until its page is shown.
const status = { paused: false, opening: true, trouble: undefined, received: undefined };
let shownSubject, updating, timer;

function show({ page, subject }, content) {
  const samePage = subject === shownSubject;
  const place = status.opening ? history.state ?? { y: samePage ? scrollY : 0 } : currentPlace();
  if (samePage) morph(main, h("", content));
  else main.replaceChildren(...h("", content).childNodes);
  returnTo(place);
  // The link that was followed is gone, so the keyboard and a screen reader start at the new page's top.
  if (!samePage && shownSubject && document.activeElement === document.body) main.focus({ preventScroll: true });
  shownSubject = subject;

  document.title = [main.querySelector("h1")?.textContent, "Vane inspector"].filter(Boolean).join(" · ");
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.dataset.section === page.section ? "page" : null;
}

// update drops the update that is under way, and starts another if anyone would see it.
async function update() {
  updating?.abort();
  clearTimeout(timer);
  showLiveness(status);
  if (!status.opening && (status.paused || document.hidden)) return;

  updating = new AbortController();
  const { signal } = updating, address = route();
  let late = false;
  timer = setTimeout(() => {
    late = true;
    status.trouble ??= "delayed";
    showLiveness(status);
  }, patience);
  const content = await load(address, AbortSignal.any([signal, AbortSignal.timeout(timeout)]));
  if (signal.aborted) return;
  clearTimeout(timer);
  timer = setTimeout(update, period);

  // Only a prompt answer ends a delay, or the warning would come and go with each slow one.
  status.trouble = !content ? "offline" : late ? "delayed" : undefined;
  if (content) {
    show(address, content);
    Object.assign(status, { opening: false, received: Date.now() });
  }
  showLiveness(status);
}

function navigate() {
  const { page, parameters: { q = "" } } = route();
  search.placeholder = search.ariaLabel = page.searches ?? pages.get("objects").searches;
  if (search.value.trim() !== q) search.value = q;
  status.opening = true;
  update();
}

// The browser would restore a place before the page is there, so each entry of its history has ours.
history.scrollRestoration = "manual";
for (const event of ["scrollend", "click"]) {
  addEventListener(event, () => !status.opening && route().subject === shownSubject && history.replaceState(currentPlace(), ""));
}

search.addEventListener("input", () => {
  const { name, page, parameters } = route(), q = search.value.trim();
  if (page.searches) location.replace(link(name, { ...parameters, q }));
  else location.assign(link("objects", { q, cluster: name === "cluster" ? parameters.name : undefined }));
});

live.addEventListener("click", () => {
  status.paused = !status.paused;
  update();
});

addEventListener("keydown", event => {
  if (event.key === "/" && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", update);
setInterval(() => showLiveness(status), period / 2);
navigate();
