// Charts of one value a second. They stretch with their box, so their text is HTML.

import { h, svg } from "./dom.js";

const height = 100;

// ceiling rounds up to a number whose half is round as well.
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find(step => step * unit >= value);
}

// plot joins the known values of each series. One that stands alone becomes a dot.
function plot(series, span, top, className) {
  return svg("svg", { class: className, viewBox: `0 0 ${span} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    series.map(({ values, tone, area }) => {
      const start = span - values.length + 1, known = i => typeof values[i] === "number";
      let line = "", dots = "";
      values.forEach((value, i) => {
        if (!known(i)) return;
        const point = `${start + i},${(height * (1 - value / top)).toFixed(1)}`;
        line += known(i - 1) ? `L${point}` : `M${point}`;
        if (!known(i - 1) && !known(i + 1)) dots += `M${point}h0`;
      });
      return svg("g", { class: tone },
        area && line && svg("path", { class: "area", d: `${line}V${height}H${start}Z` }),
        svg("path", { class: "line", d: line }), svg("path", { class: "line dots", d: dots }));
    }));
}

const highest = series => Math.max(0, ...series.flatMap(({ values }) => values));

export const sparkline = (series, span) => plot(series, span, Math.max(1, highest(series)), "sparkline");

// chart shows as many minutes as it has values for. Its axis reaches at least to least.
export function chart(title, series, format, least) {
  const span = 60 * Math.max(1, Math.ceil(series[0].values.length / 60));
  const top = ceiling(Math.max(least, highest(series)));
  return h("section.card.chart",
    h(".card-head", h("h2", title), h(".aside.legend", series.map(({ label, tone }) => h(`span.${tone}`, label)))),
    h(".frame", { role: "img", "aria-label": `${title}: at most ${format(highest(series))}` },
      h(".y-axis", [top, top / 2, 0].map(value => h("span", format(value)))),
      plot(series, span, top, "plot"),
      h(".x-axis", h("span", `${span / 60} min ago`), h("span", "now"))));
}

// errorsOnly hides the seconds without errors, so that a healthy controller has no red line.
export const errorsOnly = samples =>
  samples.map((s, i) => s.errors ?? (samples[i - 1]?.errors || samples[i + 1]?.errors ? 0 : null));
