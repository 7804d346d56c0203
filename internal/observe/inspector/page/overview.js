import { errorsOnly, sparkline } from "./chart.js";
import { clusterTable } from "./clusters.js";
import { diagram, watchFails } from "./diagram.js";
import { h } from "./dom.js";
import { age, ago, between, bytes, count, plural, rate, sum } from "./format.js";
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
    role(state.replica),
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
      ? card("Controllers", null, empty("No controller is running here", "Controllers appear as the manager starts them."))
      : [card("Kinds, sources and controllers", "Events per second", diagram(controllers, kinds)), controllerTable(controllers, kinds)],
    replicas(state.replica),
    footnote(`History holds ${count(history.entries)} of at most ${count(history.maxEntries)} entries`,
      `, in ${bytes(history.bytes)} of at most ${bytes(history.maxBytes)}`,
      history.oldest && `. The oldest is from ${ago(between(history.oldest, now))}`, ". At either limit, old entries make room."),
  ];
}

// A named cluster whose watch fails is among those that are not ready.
function cacheTrouble(kinds) {
  const faults = [
    ...kinds.filter(kind => kind.error && !kind.cluster)
      .map(kind => `The watch of ${kind.kind} is failing, so ${kind.synced ? "its cache may be stale" : "its cache can't be filled"}.`),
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

// role says which part of the operator's work the figures leave out.
function role({ identity, lease, holder, shards = [] }) {
  const notice = (title, ...rest) => h("p.notice.info", { "data-key": "role" }, h("strong", title), " ", rest);
  const leads = holder === identity;
  if (shards.some(shard => shard.holder && shard.holder !== identity)) {
    return notice("This replica shows only its own share of the keys.", "For the others, forward the port of a replica that is listed below.",
      !leads && " Controllers that are not sharded run on the leader.");
  }
  return lease && !leads && notice("This replica is a standby.", "Controllers that need the lease start when it wins that. ",
    holder ? ["To see them now, forward the port of the leader, ", h("code", holder), "."] : "It knows of no leader.");
}

// A controller that hears of no changes is not OK, though none of its keys fails.
function controllerState({ started, keys, watches }, kinds) {
  if (!started) return badge("plain", "Not started");
  if (!watches.some(source => watchFails(source, kinds))) return troubleBadges(keys);
  return h("span.badges", badge("bad", "Watch failing"), (keys.looping || keys.failing) > 0 && troubleBadges(keys));
}

function controllerTable(controllers, kinds) {
  const columns = [["Controller", "name"], ["State", "state"], ["Last minute", "details"],
    ["Queued", "number"], ["Rate", "number"], ["Reconciles", "number"], ["Errors", "number"]];
  return card("Controllers", null, table(columns, controllers.map(c => ({
    key: c.name,
    cells: [
      controllerLink(c.name), controllerState(c, kinds),
      sparkline([{ values: c.samples.map(s => s.reconciles ?? 0), tone: "info", area: true }, { values: errorsOnly(c.samples), tone: "bad" }], 60),
      count(c.depth), rate(c.rate), count(c.reconciles), count(c.errors),
    ],
  }))));
}

function replicas({ identity, lease, holder, shards = [] }) {
  if (!lease) return card("Replicas", null, h("p.text.muted", "Leader election is off, so this process does all the work."));
  const who = name => (!name ? badge("warn", "Nobody") : name === identity ? badge("good", "This replica") : badge("plain", "Another replica"));
  return card("Replicas", h("span", "This one is ", h("code", identity)),
    table([["What", "name"], ["Held by", "state"], ["Identity", "details"]], [
      { cells: [[h("span.kind", "Lease "), lease], who(holder), holder && h("code", holder)] },
      ...shards.map(shard => ({
        cells: [[h("span.kind", shard.byNamespace ? "Namespaces of " : `${plural(shard.count, "slot")} of `), shard.controller], who(shard.holder),
          shard.holder && [h("code", shard.holder), shard.slots && h(".muted", `${shard.byNamespace ? "Hashes" : "Slots"} ${shard.slots.replaceAll(",", ", ")}`)]],
      })),
    ]));
}
