import { h } from "./dom.js";
import { ago, bytes, count, qualified, sum } from "./format.js";
import { badge, card, empty, footnote, heading, objectLink, table, tile } from "./parts.js";

export async function cache(get) {
  const kinds = await get("kinds");
  const undecodable = sum(kinds, kind => kind.undecodable);
  const columns = [["Kind", "name"], ["Watch", "state"], ["Details", "details"],
    ["Objects", "number"], ["Size", "number"], ["Undecodable", "number"], ["Last contact", "number"]];
  return [
    heading("Cache", "The kinds that this process watches"),
    h(".tiles",
      tile("Kinds", count(new Set(kinds.map(qualified)).size)),
      tile("Objects", count(sum(kinds, kind => kind.objects))),
      tile("Size", bytes(sum(kinds, kind => kind.bytes ?? 0))),
      tile("Undecodable", count(undecodable), undecodable ? "bad" : "plain")),
    card("Informers", null, kinds.length === 0
      ? empty("Nothing is cached", "A kind appears here when a controller watches it, or the client first reads it.")
      : table(columns, kinds.map(row))),
    footnote("Sizes are those of the compact records, without indexes. A quiet watch hears from the server about once a minute."),
  ];
}

function row(kind) {
  const examples = kind.undecodableObjects ?? [];
  return {
    cells: [
      [h("strong", kind.kind), h(".muted", kind.group ? `${kind.group}/${kind.version}` : kind.version)],
      kind.error ? badge("bad", "Failing") : kind.synced ? badge("good", "Synced") : badge("info", "Listing"),
      [h(".muted", `Watched as ${kind.form.replace("json", "JSON")}`), kind.error && h(".error", kind.error),
        examples.map(object => h("", objectLink(object), " ", h("span.error", "can't be decoded"))),
        kind.undecodable > examples.length && h(".muted", `and ${count(kind.undecodable - examples.length)} more`)],
      count(kind.objects), bytes(kind.bytes ?? 0), count(kind.undecodable), ago(kind.silenceSeconds),
    ],
  };
}
