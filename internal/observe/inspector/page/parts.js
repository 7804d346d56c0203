// The pieces that several pages share.

import { h } from "./dom.js";
import { age, ago, between, count, duration, moment, path, plural, qualified, same } from "./format.js";

// An empty cluster is the manager's, so it stays.
export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([name, value]) => value || name === "cluster" && value === "")).toString();
  return text && `?${text}`;
}

export const link = (page, parameters = {}) => `#/${page}${query(parameters)}`;

// A key without a kind is found through its controller.
const timelineOf = (object, controller) =>
  link("object", { kind: qualified(object), controller: !object.kind && controller, cluster: object.cluster ?? "", namespace: object.namespace, name: object.name });

// objectLink leaves out the cluster and the namespace that go without saying.
export function objectLink(object, controller, { cluster, namespace } = {}) {
  const elsewhere = object.cluster !== cluster && h("span.muted", object.cluster ? ` in ${object.cluster}` : " in the manager's cluster");
  if (!object.name) return h("span.object", h("span.kind", object.kind), " ", object.namespace, elsewhere);
  return h("a.object", { href: timelineOf(object, controller) },
    object.kind && [h("span.kind", object.kind), " "], object.namespace && object.namespace !== namespace && h("span.muted", `${object.namespace}/`), object.name, elsewhere);
}

export const controllerLink = name => h("a", { href: link("controller", { name }) }, name);

export const clusterLink = name => h("a", { href: link("cluster", { name }) }, name);

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const states = {
  looping: { tone: "warn", label: "Hot loop" },
  failing: { tone: "bad", label: "Failing" },
  backingOff: { tone: "plain", label: "Backing off" },
  running: { tone: "info", label: "Running" },
  queued: { tone: "info", label: "Queued" },
  scheduled: { tone: "plain", label: "Scheduled" },
};

export const absenceBadge = absent => badge("plain", { deleted: "Deleted", notCached: "Not in the cache", otherReplica: "Another replica's" }[absent]);

// A key whose last run went well, and that only waits for its timer, is OK too. That a hot loop is slowed needs no badge.
export function stateBadges({ states: its = [], absent }) {
  return h("span.badges",
    absent ? absenceBadge(absent) : its.every(state => state === "scheduled") && badge("good", "OK"),
    its.filter(state => state !== "scheduled" || !its.includes("looping")).map(state => badge(states[state].tone, states[state].label)));
}

export const fields = (paths, more) =>
  h("span.fields", paths.map(field => h("code", field)), more > 0 && h("span.muted", `and ${count(more)} more`));

// troubleBadges takes the numbers of keys by state.
export function troubleBadges({ looping = 0, failing = 0 }) {
  return h("span.badges",
    looping > 0 && badge("warn", plural(looping, "hot loop")),
    failing > 0 && badge("bad", `${count(failing)} failing`),
    looping + failing === 0 && badge("good", "OK"));
}

// trouble says in a line what is wrong with a key.
export function trouble(key) {
  const { loop, cluster } = key;
  const rewritten = loop?.rewrites && objectLink(loop.rewrites, null, { cluster });
  return [
    loop?.paths && h("", loop.contested ? `Fights with ${loop.rival || "another writer"} over ` : "Each reconcile rewrites ",
      fields(loop.paths), rewritten && !same(loop.rewrites, key) && [" of ", rewritten]),
    rewritten && !loop.paths && h("", "Each reconcile writes ", rewritten),
    loop?.suspected && h(".muted", "Only suspected so far: its work may yet end."),
    key.failures > 0 && h("", h("span.error", key.error), " ", h("span.muted.nowrap", `(${plural(key.failures, "failure")} in a row)`)),
    key.runningSeconds >= 1 && h("", `Has been running for ${duration(key.runningSeconds)}`),
  ];
}

// nextRun says in a line when a key runs next, or that it won't.
export function nextRun({ states: its = [], next, terminal }, now) {
  const running = its.includes("running");
  if (!next) return terminal && !running && h("", "The error is terminal, so there is no retry. Only an event runs it again.");
  if (!next.due) return h("", "Its retry is with the program's own queue");
  const wait = between(now, next.due);
  if (its.includes("queued")) {
    return h("", `${running ? "Queued again" : "Queued"} for ${age(Math.max(0, -wait))}`, h("span.muted", `, since ${moment(next.due, now)}`));
  }
  const why = its.includes("backingOff") ? "Retries" : next.slowed ? "Slowed down: runs next" : "Its timer runs it";
  return h("", `${why} in ${wait < 120 ? age(Math.max(1, Math.ceil(wait))) : duration(wait)}`, h("span.muted", `, at ${moment(next.due, now)}`));
}

const reasons = {
  standby: ["info", "Standby"],
  otherReplica: ["info", "Shard elsewhere"],
  notStarted: ["warn", "Not started"],
  watchFailing: ["bad", "Watch failing"],
  filtered: ["plain", "Filtered out"],
  deleted: ["plain", "Deleted"],
  notCached: ["plain", "Not in the cache"],
  undecodable: ["bad", "Can't be decoded"],
  historyFull: ["plain", "History full"],
};

export function note({ reason, controller, message }) {
  const [tone, label] = reasons[reason];
  return h(`.notice.status.${tone}`,
    h("", badge(tone, label), controller && [" in controller ", controllerLink(controller)]),
    h(".message", message[0].toUpperCase(), message.slice(1)));
}

export const card = (title, aside, ...body) =>
  h("section.card", { "data-key": title }, h(".card-head", h("h2", title), aside && h(".aside", aside)), body);

export const empty = (title, hint) => h(".empty", h("strong", title), hint && h("p", hint));

export const heading = (title, ...about) => h(".heading", h("h1", title), h("p.muted", about));

export const tile = (label, value, tone = "plain") => h(`.tile.${tone}`, h("span", label), h("strong", value));

// table takes columns of a title and, for figures, the class "number". On a narrow
// screen each row becomes a block, whose cells are labelled.
export function table(columns, rows) {
  return h("table",
    h("thead", h("tr", columns.map(([title, kind]) => h("th", { class: kind }, title)))),
    h("tbody", rows.map(({ key, cells }) =>
      h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { class: columns[i][1], "data-label": columns[i][0] }, cell))))));
}

export function keyTable(keys, now, withController, cluster) {
  const columns = [["Object", "name"], ["State", "state"], ["Details", "details"], withController && ["Controller", "labelled"], ["Last run", "number"]];
  return table(columns.filter(Boolean), keys.map(key => ({
    key: JSON.stringify([key.controller, key.cluster, path(key)]),
    cells: [
      objectLink(key, key.controller, { cluster }), stateBadges(key), [trouble(key), nextRun(key, now)],
      withController && controllerLink(key.controller), key.last ? ago(between(key.last, now)) : "–",
    ].filter(Boolean),
  })));
}

export const footnote = (...content) => h("p.footnote", content);

export const tabs = choices =>
  h(".tabs", choices.map(({ href, current, label, number }) =>
    h("a", { href, "aria-current": current && "true" }, label, number !== undefined && h("span", count(number)))));
