import { h } from "./dom.js";
import { ago, between, clock, count, duration, plural, qualified, same } from "./format.js";
import { badge, card, clusterLink, controllerLink, empty, fields, footnote, heading, link, nextRun, note, objectLink, stateBadges, trouble } from "./parts.js";

export async function timeline(get, parameters) {
  const line = await get("timeline", parameters), { object, clusterError, otherClusters, notes = [], keys, entries, total, now } = line;
  const subject = `${object.kind?.toLowerCase() ?? parameters.controller}/${object.name}`;
  const flags = [object.namespace && `-n ${shellWord(object.namespace)}`, (object.cluster || otherClusters) && `--cluster ${shellWord(object.cluster ?? "")}`];
  return [
    heading([object.kind && h("span.muted", `${object.kind} `), object.name],
      object.namespace ? `in namespace ${object.namespace}` : qualified(object),
      object.cluster ? [" in cluster ", clusterLink(object.cluster)] : otherClusters && " in the manager's cluster"),
    clusterError && h(".notice.status.bad", { "data-key": "cluster" }, h("", badge("bad", "Its cluster is not ready")), h(".error", clusterError)),
    // A key's own badge says that its object is gone.
    notes.filter(({ reason }) => !keys.some(key => reason === "deleted" && key.absent === reason)).map(note),
    keys.map(key => status(key, object, now, notes.length > 0)),
    card("Timeline", h("code", ["vane why", shellWord(subject), ...flags].filter(Boolean).join(" ")),
      total === 0
        ? empty(keys.length > 0 ? "No run is remembered" : "Nothing is remembered of this object", "No controller has reconciled or written it, as far as history reaches.")
        : h("ol.timeline", entries.map(entry => item(entry, object, now))),
      total > entries.length && pager(line, parameters)),
  ];
}

function pager({ entries, total, older = 0, before }, parameters) {
  const newer = total - older - entries.length, to = (number, label) => h("a", { href: link("object", { ...parameters, before: number }) }, label);
  return footnote(h("span.pager",
    h("span", newer === 0 ? `The newest ${count(entries.length)} of ${count(total)}.`
      : entries.length === 0 ? "Nothing older is remembered." : `Entries ${count(newer + 1)} to ${count(total - older)} of ${count(total)}.`),
    newer > 0 && to(undefined, "Newest"), older > 0 && to(before, "Older")));
}

// status is what an object's key does now, and what it waits for. A note may be of something that keeps an event from running it.
function status(key, subject, now, hasNotes) {
  const { next, states = [] } = key, woken = states.includes("queued") || next?.slowed;
  return h(`.notice.status.${key.loop ? "warn" : key.failures ? "bad" : "plain"}`, { "data-key": `key ${key.controller}` },
    h("", stateBadges(key), " in controller ", controllerLink(key.controller)), trouble(key),
    key.loop && h(".muted", advice(key.loop)),
    nextRun(key, now),
    states.length === 0 && !key.absent && h(".muted", "Nothing is queued.", !hasNotes && " It runs at its next event."),
    woken && h("dl.facts",
      detail("Why", (next.causes ?? []).map(c => cause(c, nameBeside(subject)))),
      states.includes("running") ? detail("When", ["As soon as this run has ended, and a worker is free"]) : next.position && detail("Line", place(next))),
    next?.customQueue && h(".muted", "The program's own queue (NewQueue) has this key. Vane can't see its order or its delays."));
}

function place({ priority, position: { ahead, higher, otherNamespaces, workers, clusterWorkers } }) {
  const before = [ahead > 0 && `about ${plural(ahead, "key")}`, higher > 0 && `${plural(higher, "key")} of a higher priority`].filter(Boolean);
  return [
    h("", before.length > 0 ? `Behind ${before.join(" and ")}` : "First in line", priority && `, at priority ${priority}`,
      `. The controller has ${plural(workers, "worker")}.`),
    otherNamespaces > 0 && h("", `It takes turns with ${plural(otherNamespaces, "other namespace")}.`),
    clusterWorkers !== undefined && h("", `Its cluster is slow or not ready, and may have ${plural(clusterWorkers, "worker")}.`),
  ];
}

const nameBeside = subject => object => (object.kind && same(object, subject) ? `this ${object.kind}` : objectLink(object, null, subject));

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
  const name = nameBeside(subject);
  return h(`li.${tone}`, { "data-key": number },
    h("time", { datetime: time }, clock(time), h("span.muted", ago(between(time, now)))),
    h(".entry",
      h(".entry-head", badge(tone, label(reconcile)),
        reconcile
          ? [h("span", controllerLink(controller), !same(reconcile.key, subject) && [" reconciled ", objectLink(reconcile.key, controller, subject)]),
            h("span.muted.timing", `waited ${duration(reconcile.waitSeconds)}, ran ${duration(reconcile.seconds)}`)]
          : h("span", `by predicate ${filtered.predicate} of `, controllerLink(controller))),
      h("dl.facts", reconcile ? details(reconcile, name) : detail("Event", [cause(filtered, name)]))));
}

const detail = (title, lines) => lines.length > 0 && [h("dt", title), h("dd", lines)];

const writeLabel = ({ error, outcome }) => (error ? "Tried" : outcome === "changed nothing" ? "No-op" : "Wrote");

function details(r, name) {
  return [
    detail("Why", r.causes.map(c => cause(c, name))),
    (r.writes ?? []).map((w, i, all) => [
      h("dt", (i === 0 || writeLabel(w) !== writeLabel(all[i - 1])) && writeLabel(w)),
      h("dd", h("strong", w.verb), " ", w.subresource && `${w.subresource} of `, name(w.object),
        w.outcome && ` (${w.outcome})`, w.error && [" ", h("span.error", w.error)])]),
    r.moreWrites > 0 && [h("dt"), h("dd.muted", `and ${count(r.moreWrites)} more`)],
    r.error && detail("Error", [h("span.error", r.error)]),
    r.error && r.id && detail("Log", [h("code.muted", `reconcileID ${r.id}`)]),
  ];
}

const triggers = { initial_list: "initial list", take_over: "take over", source: "request" };

function cause(c, name) {
  return h("",
    h("strong", triggers[c.trigger] ?? c.trigger), c.object && [" of ", name(c.object)], c.manager && [" by ", h("span.manager", c.manager)],
    c.via && h("span.muted", ` via ${c.via}`), c.paths && [" ", fields(c.paths, c.morePaths)],
    c.sameAs && h("span.muted", ` (the same event as at ${clock(c.sameAs)})`),
    c.others > 0 && h("span.muted", `, and ${count(c.others)} more`));
}
