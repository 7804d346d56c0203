// The diagram of kinds, sources and controllers. Its boxes have fixed heights, which
// pages.css shares, so that the lines between them need no measuring.

import { h, svg } from "./dom.js";
import { count, plural, qualified, rate, sum } from "./format.js";
import { controllerLink, link } from "./parts.js";

const kindHeight = 52, headHeight = 40, sourceHeight = 32, gap = 12;

// With the sources of one kind together, fewer lines cross.
const byKind = controller => ({ ...controller, watches: [...Map.groupBy(controller.watches, qualified).values()].flat() });

export function diagram(unordered, cached) {
  const controllers = unordered.map(byKind);
  const kinds = new Map(), ports = [];
  let bottom = 0;
  for (const controller of controllers) {
    bottom += headHeight;
    for (const source of controller.watches) {
      if (source.kind) {
        if (!kinds.has(qualified(source))) kinds.set(qualified(source), { ...source, index: kinds.size });
        ports.push({ source, y: bottom + sourceHeight / 2 });
      }
      bottom += sourceHeight;
    }
    bottom += gap;
  }

  // Both columns spread over the height of the taller: the kinds evenly, the controllers centred.
  const height = Math.max(bottom, kinds.size * (kindHeight + gap));
  const edges = ports.map(({ source, y }) => {
    const from = (kinds.get(qualified(source)).index + 0.5) * height / kinds.size;
    const to = y + (height - bottom + gap) / 2;
    const busy = source.rate === 0 ? "idle" : source.rate < 10 ? "busy" : "busy very";
    return svg("path", { class: `edge ${busy}`, d: `M0,${from}C50,${from} 50,${to} 100,${to}` });
  });

  return h(".diagram",
    h(".kinds", [...kinds.values()].map(kind => kindBox(kind, cached))),
    svg("svg", { viewBox: `0 0 100 ${height}`, height, preserveAspectRatio: "none", "aria-hidden": "true" }, edges),
    h(".controllers", controllers.map(controllerBox)));
}

// watchFails looks at the manager's cluster. A named one is reported as not ready.
export const watchFails = (source, cached) => !source.cluster && cached.some(kind => qualified(kind) === qualified(source) && kind.error && !kind.cluster);

function kindBox(kind, cached) {
  // The first informer of each cluster stands for it, since several may hold the same objects.
  const informers = [...Map.groupBy(cached.filter(other => qualified(other) === qualified(kind)), other => other.cluster).values()].map(([first]) => first);
  const objects = plural(sum(informers, informer => informer.objects), "object") + (informers.length > 1 ? ` in ${count(informers.length)} clusters` : "");
  return h("a.kind-box", { href: link("cache"), title: qualified(kind) },
    h("strong", kind.kind), watchFails(kind, cached) ? h("span.error", "watch failing") : h("span.muted", informers.length > 0 ? objects : "not in this cache"));
}

function controllerBox(controller) {
  return h(".controller-box",
    h(".box-head", controllerLink(controller.name), h("span.muted", `${rate(controller.rate)}`, h("span.wide", " reconciled"))),
    controller.watches.map(source =>
      h(".source", { title: `${count(source.events)} events, of which ${count(source.filtered)} were filtered out` },
        h("span.what", h("span.muted", source.via), " ", source.kind, source.cluster && h("span.muted", ` in ${source.cluster}`)),
        source.filteredRate > 0 && h("span.muted.wide", `${rate(source.filteredRate)} filtered`),
        h(source.rate > 0 ? "span.flow" : "span.muted", rate(source.rate)))));
}
