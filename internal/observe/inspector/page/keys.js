// The pages that list keys: those of one controller, under its charts, and those of all.

import { chart, errorsOnly } from "./chart.js";
import { h } from "./dom.js";
import { ago, between, count, duration, path, plural, qualified, rate } from "./format.js";
import { absenceBadge, card, clusterLink, empty, footnote, heading, keyTable, link, note, objectLink, states, table, tabs, tile } from "./parts.js";

export async function controller(get, { name, state }) {
  const [c, found] = await Promise.all([get("controller", { name }), get("keys", { controller: name, state })]);
  const series = field => c.samples.map(s => s[field] ?? 0);
  const timing = field => c.samples.map(s => (s.reconciles ? s[field] ?? 0 : null));
  return [
    heading(c.name, "A controller", c.for.kind && ` of ${c.for.kind}`, `, with ${plural(c.workers, "worker")}`, !c.started && ". It has yet to start"),
    h(".tiles",
      tile("Reconciles", rate(c.rate)),
      tile("Queued", count(c.depth)),
      tile("Errors", rate(c.errorRate), c.errorRate ? "bad" : "plain"),
      tile("Reconciles in all", count(c.reconciles)),
      tile("Errors in all", count(c.errors))),
    h(".charts",
      chart("Queue depth", [{ label: "Keys", tone: "info", area: true, values: series("depth") }], count, 2),
      chart("Reconciles and errors", [
        { label: "Reconciles", tone: "info", area: true, values: series("reconciles") },
        { label: "Errors", tone: "bad", values: errorsOnly(c.samples) }], rate, 2),
      chart("Latency", [
        { label: "Longest", tone: "warn", values: timing("maxSeconds") },
        { label: "Mean", tone: "info", values: timing("meanSeconds") }], duration, 0.001),
      chart("Wait for a run", [{ label: "Mean", tone: "info", values: timing("meanWaitSeconds") }], duration, 0.001)),
    card("Keys", stateTabs("controller", { name }, state, c.keys), keyList(found, state, false)),
  ];
}

export async function objects(get, { q, cluster, state }) {
  const found = await get("keys", { q, cluster, state });
  return [
    heading("Objects", "What the controllers have queued, reconciled or written", cluster && [" in cluster ", clusterLink(cluster)], ", as far as history reaches"),
    found.notes?.map(note),
    card(q ? `Matching “${q}”` : "All controllers", stateTabs("objects", { q, cluster }, state, {}),
      (found.total > 0 || !found.others) && keyList(found, state, true), found.others && otherList(found)),
  ];
}

// otherList has the objects that are no controller's keys, such as children.
function otherList({ others, othersTotal, now }) {
  return [
    table([["Other object", "name"], ["State", "state"], ["Details", "details"], ["Last entry", "number"]], others.map(object => ({
      key: JSON.stringify([qualified(object), object.cluster, path(object)]),
      cells: [objectLink(object), object.absent && absenceBadge(object.absent), h("span.muted", "Watched, read or written"), ago(between(object.last, now))],
    }))),
    othersTotal > others.length && footnote(`The first ${count(others.length)} of ${count(othersTotal)} other objects. Search by name to find the rest.`),
  ];
}

export function stateTabs(page, parameters, current, numbers) {
  return tabs([["", { label: "All" }], ...Object.entries(states)].map(([state, { label }]) =>
    ({ href: link(page, { ...parameters, state }), current: state === (current ?? ""), label, number: numbers[state] })));
}

export function keyList({ keys, total, now }, state, withController, cluster) {
  if (total === 0) {
    return state ? empty("No key is in this state") : empty("No reconciled object was found", "An object appears here once it is queued or written, or has woken another.");
  }
  return [
    keyTable(keys, now, withController, cluster),
    total > keys.length && footnote(`The first ${count(keys.length)} of ${count(total)}. Search by name to find the others.`),
  ];
}
