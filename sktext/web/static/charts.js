// The two charts, as SVG. Their colours are the style sheet's, and are written in when one is saved.

import { svg } from "./dom.js";
import { number, percent, t } from "./words.js";

const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);

/** Accuracy against labels, with its interval as a band. */
export function curveChart(points, width) {
  const [height, left, right, top, bottom] = [250, 44, 24, 12, 44];
  const most = points.at(-1).labels;
  const floor = Math.min(0.75, Math.floor(4 * Math.min(...points.map((p) => p.low))) / 4);
  const x = (labels) => left + ((width - left - right) * labels) / most;
  const y = (share) => top + ((height - top - bottom) * (1 - share)) / (1 - floor);
  const line = (name, list) => list.map((p) => `${x(p.labels)},${y(p[name])}`).join(" ");
  const shares = [0, 0.25, 0.5, 0.75, 1].filter((share) => share >= floor);
  // Early points crowd together, and only some of them have room for a number.
  const named = points.reduceRight(
    (kept, p) => (!kept.length || x(kept[0].labels) - x(p.labels) > 40 ? [p, ...kept] : kept),
    [],
  );
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": t.curve },
    shares.map((share) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(share), y2: y(share) }),
      text(left - 8, y(share) + 4, "end", percent(share)),
    ]),
    svg("polygon", {
      class: "band",
      points: `${line("high", points)} ${line("low", [...points].reverse())}`,
    }),
    svg("polyline", { class: "line", points: line("accuracy", points) }),
    points.map((p) =>
      svg(
        "circle",
        { class: "person", cx: x(p.labels), cy: y(p.accuracy), r: 4 },
        svg("title", {}, `${t.nLabels(p.labels)}: ${percent(p.accuracy)}`),
      ),
    ),
    named.map((p) => text(x(p.labels), height - bottom + 18, "middle", number(p.labels))),
    text((left + width - right) / 2, height - 4, "middle", t.labelsLearnt),
  );
}

/** Cut a name to about so many Latin letters, of which a Chinese character is two. */
function shorten(name, room) {
  const kept = [...name].filter((letter) => (room -= letter > "\u2e7f" ? 2 : 1) >= 0).join("");
  return kept === name ? name : `${kept}…`;
}

/** A bar for each class, parted by who gave the labels. */
export function countsChart(counts, width) {
  const [step, top, right] = [26, 34, 64];
  const left = Math.min(0.4 * width, 20 + 14 * Math.max(...counts.map((c) => c.label.length)), 240);
  const sources = ["person", "file", "model"].filter((source) => counts.some((c) => c[source]));
  const scale = (width - left - right) / Math.max(...counts.map((c) => c.total), 1);
  const bars = counts.map((each, n) => {
    const y = top + n * step;
    let x = left;
    const parts = sources.map((source) => {
      const attributes = { class: source, x, y, width: each[source] * scale, height: 17 };
      x += attributes.width;
      return svg(
        "rect",
        attributes,
        svg("title", {}, `${t.sources[source]}: ${number(each[source])}`),
      );
    });
    const name = text(left - 10, y + 13, "end", shorten(each.label, (left - 20) / 7));
    return [name, parts, text(x + 6, y + 13, "start", number(each.total))];
  });
  const legend = sources.map((source, n) => [
    svg("rect", { class: source, x: n * 120, y: 2, width: 12, height: 12 }),
    text(n * 120 + 18, 13, "start", t.sources[source]),
  ]);
  const viewBox = `0 0 ${width} ${top + counts.length * step}`;
  return svg("svg", { class: "chart", viewBox, role: "img", "aria-label": t.counts }, legend, bars);
}

/** The chart as a file that needs no style sheet. */
export function chartFile(chart) {
  const copy = chart.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  chart
    .querySelectorAll("*")
    .forEach((part, n) => copies[n].setAttribute("fill", getComputedStyle(part).fill));
  const paper = getComputedStyle(chart.closest(".card")).backgroundColor;
  copy.prepend(svg("rect", { width: "100%", height: "100%", fill: paper }));
  copy.setAttribute("font-family", "sans-serif");
  copy.setAttribute("font-size", 13);
  return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
}
