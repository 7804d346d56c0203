// Shows the page that the address names, and keeps it current.

import { cache } from "./cache.js";
import { cluster, clusters } from "./clusters.js";
import { h, morph } from "./dom.js";
import { controller, objects } from "./keys.js";
import { overview } from "./overview.js";
import { card, empty, link, query } from "./parts.js";
import { timeline } from "./timeline.js";

const period = 1000, timeout = 15000;

const pages = new Map([
  ["", { section: "overview", render: overview }],
  ["controller", { section: "overview", render: controller }],
  ["clusters", { section: "overview", render: clusters, searches: "Find a cluster" }],
  ["cluster", { section: "overview", render: cluster }],
  ["objects", { section: "objects", render: objects, searches: "Find an object" }],
  ["object", { section: "objects", render: timeline }],
  ["cache", { section: "cache", render: cache }],
]);

const [main, search, live, offline] = ["main", "#search", "#live", "#offline"].map(selector => document.querySelector(selector));

// A Refusal is an answer of the operator's, such as that it knows no such controller.
class Refusal extends Error {}

async function get(endpoint, parameters = {}) {
  const response = await fetch(`api/v1/${endpoint}${query(parameters)}`, { signal: AbortSignal.timeout(timeout) });
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.message);
  return body;
}

function route() {
  const [, name, parameters] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { name, page: pages.get(name) ?? pages.get(""), parameters: Object.fromEntries(new URLSearchParams(parameters)) };
}

let turn = 0, timer, paused = false;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn, { name, page, parameters } = route();
  let content;
  try {
    content = await page.render(get, parameters);
  } catch (error) {
    if (error instanceof Refusal) content = card("Not found", null, empty(error.message));
    else console.warn(error);
  }
  if (mine !== turn) return; // the address has changed meanwhile

  offline.hidden = Boolean(content);
  if (content) {
    morph(main, h("", content));
    if (main.dataset.page !== name) scrollTo(0, 0);
    main.dataset.page = name;
    document.title = [main.querySelector("h1")?.textContent, "Vane inspector"].filter(Boolean).join(" · ");
    for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.dataset.section === page.section ? "page" : null;
  }
  showLiveness();
  if (!paused && !document.hidden) timer = setTimeout(refresh, period);
}

function showLiveness() {
  live.textContent = paused ? "Paused" : offline.hidden ? "Live" : "Offline";
  live.className = paused ? "plain" : offline.hidden ? "good" : "bad";
}

function navigate() {
  const { page, parameters: { q = "" } } = route();
  search.placeholder = search.ariaLabel = page.searches ?? pages.get("objects").searches;
  if (search.value.trim() !== q) search.value = q;
  refresh();
}

search.addEventListener("input", () => {
  const { name, page, parameters } = route(), q = search.value.trim();
  if (page.searches) location.replace(link(name, { ...parameters, q }));
  else location.assign(link("objects", { q, cluster: name === "cluster" ? parameters.name : undefined }));
});

live.addEventListener("click", () => {
  paused = !paused;
  if (paused) {
    turn++;
    clearTimeout(timer);
    showLiveness();
  } else {
    refresh();
  }
});

addEventListener("keydown", event => {
  if (event.key === "/" && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => !document.hidden && !paused && refresh());
navigate();
