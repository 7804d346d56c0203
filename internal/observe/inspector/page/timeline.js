import { h } from "./dom.js";
import { ago, between, clock, count, duration, qualified, same } from "./format.js";
import { badge, card, clusterLink, controllerLink, empty, fields, footnote, heading, objectLink, stateBadges, trouble } from "./parts.js";

export async function timeline(get, parameters) {
  const { object, clusterError, otherClusters, keys, entries, total, now } = await get("timeline", parameters);
  const subject = `${object.kind?.toLowerCase() ?? parameters.controller}/${object.name}`;
  const flags = [object.namespace && `-n ${shellWord(object.namespace)}`, (object.cluster || otherClusters) && `--cluster ${shellWord(object.cluster ?? "")}`];
  return [
    heading([object.kind && h("span.muted", `${object.kind} `), object.name],
      object.namespace ? `in namespace ${object.namespace}` : qualified(object),
      object.cluster ? [" in cluster ", clusterLink(object.cluster)] : otherClusters && " in the manager's cluster"),
    clusterError && h(".notice.status.bad", { "data-key": "cluster" }, h("", badge("bad", "Its cluster is not ready")), h(".error", clusterError)),
    keys.map(key => h(`.notice.status.${key.loop ? "warn" : key.failures ? "bad" : "plain"}`, { "data-key": `key ${key.controller}` },
      h("", stateBadges(key), " in controller ", controllerLink(key.controller)), trouble(key),
      key.loop && h(".muted", advice(key.loop)))),
    card("Timeline", h("code", ["vane why", shellWord(subject), ...flags].filter(Boolean).join(" ")),
      total === 0
        ? empty("Nothing is remembered of this object", "No controller has reconciled or written it, or seen it change, as far as history reaches.")
        : h("ol.timeline", entries.map(entry => item(entry, object, now))),
      total > entries.length && footnote(`The newest ${count(entries.length)} of ${count(total)}.`)),
  ];
}

function advice(loop) {
  if (loop.suspected) return "That wakes the next one. If it goes on for more than 1,000 reconciles, Vane will slow it down.";
  return loop.contested
    ? "Vane is slowing it down. Let only one of the two own these fields."
    : "That wakes the next one, so Vane is slowing it down. Write only when something has changed.";
}

// The command is there to be pasted, and some names may hold anything.
const shellWord = text => (/^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const results = {
  success: ["good", () => "Succeeded"],
  requeue: ["info", () => "Requeued"],
  requeueAfter: ["good", r => `Again in ${duration(r.requeueAfterSeconds)}`],
  error: ["bad", () => "Failed"],
  terminalError: ["bad", () => "Failed, with no retry"],
  cancelled: ["plain", () => "Cancelled"],
};

function item({ number, time, controller, reconcile, filtered }, subject, now) {
  const [tone, label] = reconcile ? results[reconcile.result] : ["plain", () => "Filtered out"];
  const name = object => (same(object, subject) ? `this ${object.kind}` : objectLink(object, null, subject));
  return h(`li.${tone}`, { "data-key": number },
    h("time", { datetime: time }, clock(time), h("span.muted", ago(between(time, now)))),
    h(".entry",
      h(".entry-head", badge(tone, label(reconcile)),
        reconcile
          ? [h("span", controllerLink(controller), !same(reconcile.key, subject) && [" reconciled ", objectLink(reconcile.key, controller, subject)]),
            h("span.muted.timing", `waited ${duration(reconcile.waitSeconds)}, ran ${duration(reconcile.seconds)}`)]
          : h("span", `by predicate ${filtered.predicate} of `, controllerLink(controller))),
      h("dl", reconcile ? details(reconcile, name) : detail("Event", [cause(filtered, name)]))));
}

const detail = (title, lines, more) =>
  lines.length > 0 && [h("dt", title), h("dd", lines, more > 0 && h(".muted", `and ${count(more)} more`))];

function details(r, name) {
  return [
    detail("Why", r.causes.map(c => cause(c, name))),
    detail("Wrote", (r.writes ?? []).map(w =>
      h("", h("strong", w.verb), " ", w.subresource && `${w.subresource} of `, name(w.object),
        w.outcome && ` (${w.outcome})`, w.error && [" ", h("span.error", w.error)])), r.moreWrites),
    r.error && detail("Error", [h("span.error", r.error)]),
    r.error && r.id && detail("Log", [h("code.muted", `reconcileID ${r.id}`)]),
  ];
}

const triggers = { initial_list: "initial list", take_over: "take over", source: "request" };

function cause(c, name) {
  return h("",
    h("strong", triggers[c.trigger] ?? c.trigger), c.object && [" of ", name(c.object)], c.manager && [" by ", h("span.manager", c.manager)],
    c.via && h("span.muted", ` via ${c.via}`), c.paths && [" ", fields(c.paths, c.morePaths)],
    c.others > 0 && h("span.muted", `, and ${count(c.others)} more`));
}
