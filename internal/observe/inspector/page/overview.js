import { errorsOnly, sparkline } from "./chart.js";
import { clusterTable } from "./clusters.js";
import { diagram } from "./diagram.js";
import { h } from "./dom.js";
import { age, between, bytes, count, plural, rate, sum } from "./format.js";
import { badge, card, controllerLink, empty, footnote, heading, keyTable, link, table, tile, troubleBadges } from "./parts.js";

const fewClusters = 5, fewFaults = 5;

export async function overview(get) {
  const state = await get("overview");
  const { controllers, kinds, clusters = [], history, now } = state;
  const total = of => sum(controllers, of);
  const looping = total(c => c.keys.looping), failing = total(c => c.keys.failing);
  const down = clusters.filter(cluster => cluster.error);
  return [
    heading(state.program, `on ${state.host}, up for ${age(between(state.started, now))}`),
    h(".tiles",
      tile("Reconciles", rate(total(c => c.rate))),
      tile("Queued", count(total(c => c.depth))),
      tile("Failing", count(failing), failing ? "bad" : "plain"),
      tile("Hot loops", count(looping), looping ? "warn" : "plain"),
      tile("Cached objects", count(sum(kinds, kind => kind.objects))),
      clusters.length > 0 && tile("Clusters", h("a", { href: link("clusters") }, count(clusters.length)))),
    down.length > 0 && card(`Not ready: ${count(down.length)} of ${plural(clusters.length, "cluster")}`, h("a", { href: link("clusters") }, "Show all"),
      clusterTable(down.slice(0, fewClusters))),
    cacheTrouble(kinds),
    lostWakeUps(controllers),
    state.attention.length > 0 && card("Needs attention",
      looping + failing > state.attention.length && h("a", { href: link("objects") }, "Show all"),
      keyTable(state.attention, now, true)),
    controllers.length === 0
      ? card("Controllers", null, standby(state.replica))
      : [card("Kinds, sources and controllers", "Events per second", diagram(controllers, kinds)), controllerTable(controllers)],
    replicas(state.replica),
    footnote(`History holds ${count(history.entries)} of at most ${count(history.maxEntries)} entries`,
      `, in ${bytes(history.bytes)} of at most ${bytes(history.maxBytes)}`,
      history.oldest && `. The oldest is from ${age(between(history.oldest, now))} ago`, "."),
  ];
}

// A named cluster whose watch fails is among those that are not ready.
function cacheTrouble(kinds) {
  const faults = [
    ...kinds.filter(kind => kind.error && !kind.cluster).map(kind => `The watch of ${kind.kind} is failing.`),
    ...kinds.filter(kind => kind.undecodable).map(kind => `${plural(kind.undecodable, `${kind.kind} object`)}${kind.cluster ? ` in ${kind.cluster}` : ""} can't be decoded.`),
  ];
  return faults.length > 0 && h("p.notice.bad", { "data-key": "cache" }, faults.slice(0, fewFaults).join(" "),
    faults.length > fewFaults && ` And ${count(faults.length - fewFaults)} more.`, " ", h("a", { href: link("cache") }, "See the cache"));
}

function lostWakeUps(controllers) {
  const losses = controllers.flatMap(c => Object.entries(c.lostWakeUps ?? {})
    .map(([kind, n]) => `${c.name} has lost ${plural(n, "wake-up")} from ${kind} events, for keys of other replicas. `));
  return losses.length > 0 && h("p.notice.bad", { "data-key": "wake-ups" }, losses.slice(0, fewFaults).join(""),
    "Cache each such kind with ", h("code", "cache.ByObject{KeepWhole: true}"), ".");
}

function standby({ lease, holder, identity }) {
  return lease && holder !== identity
    ? empty("This replica is a standby", "Its controllers start when it wins the lease. Forward the leader's port to see them.")
    : empty("No controller is running", "Controllers appear here as the manager starts them.");
}

function controllerTable(controllers) {
  const columns = [["Controller", "name"], ["State", "state"], ["Last minute", "details"],
    ["Queued", "number"], ["Rate", "number"], ["Reconciles", "number"], ["Errors", "number"]];
  return card("Controllers", null, table(columns, controllers.map(c => ({
    key: c.name,
    cells: [
      controllerLink(c.name), c.started ? troubleBadges(c.keys) : badge("plain", "Not started"),
      sparkline([{ values: c.samples.map(s => s.reconciles ?? 0), tone: "info", area: true }, { values: errorsOnly(c.samples), tone: "bad" }], 60),
      count(c.depth), rate(c.rate), count(c.reconciles), count(c.errors),
    ],
  }))));
}

function replicas({ identity, lease, holder, shards = [] }) {
  if (!lease) return card("Replicas", null, h("p.text.muted", "Leader election is off, so this process does all the work."));
  const who = name => (!name ? badge("warn", "Nobody") : name === identity ? badge("good", "This replica") : badge("plain", "Another replica"));
  return card("Replicas", ["This one is ", h("code", identity)],
    table([["What", "name"], ["Held by", "state"], ["Identity", "details"]], [
      { cells: [[h("span.kind", "Lease "), lease], who(holder), holder && h("code", holder)] },
      ...shards.map(shard => ({
        cells: [[h("span.kind", shard.byNamespace ? "Namespaces of " : `${plural(shard.count, "slot")} of `), shard.controller], who(shard.holder),
          shard.holder && [h("code", shard.holder), h(".muted", shard.slots.replaceAll(",", ", "))]],
      })),
    ]));
}
