import { h } from "./dom.js";
import { ago, bytes, count, qualified, sum } from "./format.js";
import { badge, card, clusterLink, empty, footnote, heading, link, objectLink, table, tile } from "./parts.js";

const maxErrors = 3, maxExamples = 10;

export async function cache(get) {
  const kinds = await get("kinds");
  const undecodable = sum(kinds, kind => kind.undecodable);
  return [
    heading("Cache", "The kinds that this process watches"),
    h(".tiles",
      tile("Kinds", count(new Set(kinds.map(qualified)).size)),
      tile("Objects", count(sum(kinds, kind => kind.objects))),
      tile("Size", bytes(sum(kinds, kind => kind.bytes ?? 0))),
      tile("Undecodable", count(undecodable), undecodable ? "bad" : "plain")),
    informerCard(kinds),
    footnote("Sizes are those of the compact records, without indexes. A quiet watch hears from the server about once a minute."),
  ];
}

// informerCard has one row for a kind's informers in all named clusters. cluster goes without saying.
export function informerCard(kinds, cluster) {
  const columns = [["Kind", "name short"], ["Watch", "state short"], ["Details", "details"],
    ["Objects", "number"], ["Size", "number"], ["Undecodable", "number"], ["Last contact", "number"]];
  const alike = Map.groupBy(kinds, kind => (kind.cluster === cluster ? kind : `${qualified(kind)} ${kind.version} ${kind.form}`));
  return card("Informers", null, kinds.length === 0
    ? empty("Nothing is cached", "A kind appears here when a controller watches it, or the client first reads it.")
    : table(columns, [...alike.values()].map(informers => row(informers, cluster))));
}

function row(informers, cluster) {
  const [kind] = informers, clusters = new Set(informers.map(informer => informer.cluster));
  const failing = informers.filter(informer => informer.error), undecodable = sum(informers, informer => informer.undecodable);
  const synced = informers.filter(informer => informer.synced);
  const examples = informers.flatMap(informer => informer.undecodableObjects ?? []).slice(0, maxExamples);
  const where = kind.cluster !== cluster && [" in ", clusters.size === 1 ? clusterLink(kind.cluster) : h("a", { href: link("clusters") }, `${count(clusters.size)} clusters`)];
  return {
    cells: [
      [h("strong", kind.kind), h(".muted", kind.group ? `${kind.group}/${kind.version}` : kind.version)],
      failing.length > 0 ? badge("bad", clusters.size > 1 ? `${count(failing.length)} failing` : "Failing")
        : synced.length === informers.length ? badge("good", "Synced") : badge("info", "Listing"),
      [h(".muted", `Watched as ${kind.form.replace("json", "JSON")}`, where),
        failing.slice(0, maxErrors).map(informer => h(".error", clusters.size > 1 && [clusterLink(informer.cluster), ": "], informer.error)),
        more(failing.length - maxErrors),
        examples.map(object => h("", objectLink(object, null, { cluster }), " ", h("span.error", "can't be decoded"))),
        more(undecodable - examples.length)],
      count(sum(informers, informer => informer.objects)), bytes(sum(informers, informer => informer.bytes ?? 0)), count(undecodable),
      synced.length > 0 ? ago(Math.max(...synced.map(informer => informer.silenceSeconds))) : "–",
    ],
  };
}

const more = n => n > 0 && h(".muted", `and ${count(n)} more`);
