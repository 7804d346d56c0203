// The pages of the clusters that have a name: all of them, and one.

import { informerCard } from "./cache.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { keyList, stateTabs } from "./keys.js";
import { badge, card, clusterLink, empty, footnote, heading, table, troubleBadges } from "./parts.js";

const shown = 50;

export async function clusters(get, { q = "" }) {
  const all = (await get("overview")).clusters ?? [];
  const rank = ({ error, keys }) => (error ? 0 : keys.looping || keys.failing ? 1 : 2);
  const found = all.filter(({ name }) => name.toLowerCase().includes(q.toLowerCase())).sort((a, b) => rank(a) - rank(b));
  return [
    heading("Clusters", "Those in trouble come first"),
    card(q ? `Matching “${q}”` : "All clusters", null, found.length === 0
      ? empty("No cluster was found", "A cluster appears here when it joins a fleet, or has a name and caches a kind.")
      : clusterTable(found.slice(0, shown)),
    found.length > shown && footnote(`The first ${shown} of ${count(found.length)}. Search by name to find the others.`)),
  ];
}

export async function cluster(get, { name = "", state }) {
  const [overview, keys, kinds] = await Promise.all([get("overview"), get("keys", { cluster: name, state }), get("kinds", { cluster: name })]);
  const found = overview.clusters?.find(other => other.name === name);
  if (!found) return card("Not found", null, empty(`The operator has no cluster named “${name}”`));
  return [
    heading([h("span.muted", "Cluster "), name]),
    found.error && h(".notice.status.bad", { "data-key": "error" }, h("", badge("bad", "Not ready")), h(".error", found.error)),
    card("Keys", stateTabs("cluster", { name }, state, found.keys), keyList(keys, state, true, name)),
    informerCard(kinds, name),
  ];
}

export function clusterTable(list) {
  return table([["Cluster", "name"], ["State", "state"], ["Details", "details"], ["Objects", "number"]], list.map(({ name, error, keys, objects }) => ({
    key: name,
    cells: [clusterLink(name), error ? badge("bad", "Not ready") : troubleBadges(keys), error && h(".error", error), count(objects)],
  })));
}
