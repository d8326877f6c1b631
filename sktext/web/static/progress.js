// How good the model is, and whether more labels would help.

import { curveChart } from "./charts.js";
import { button, h, note, put, working } from "./dom.js";
import { call, changes, inOrder, status } from "./server.js";
import { number, percent, t } from "./words.js";

const MOST_WEAK = 8;

/** Draw now, and again whenever what `watched` gives has changed. */
export function watch(signal, watched, draw) {
  let before;
  const check = () => before !== (before = JSON.stringify([watched()])) && draw();
  changes.addEventListener("status", check, { signal });
  return check();
}

/** Nothing is downloaded until this button is pressed. */
export function encoderOffer(signal) {
  const element = h("");
  const watched = () =>
    ["offer", "encoder", "reading", "encoder_error"].map((name) => status.model[name]);
  watch(signal, watched, () => {
    const { offer, encoder, reading, encoder_error: error } = status.model;
    if (reading !== null)
      return put(
        element,
        h(".offer", {}, working(reading ? t.encoding : t.loadingEncoder, reading || null)),
      );
    if (encoder || !(offer || error)) return put(element);
    const about = h(
      "",
      {},
      h("strong", {}, t.offerTitle),
      note(t.offerWhy, offer && [" ", h("span.code", {}, offer.name)]),
      error && h("p.problem", {}, t.encoderFailed, " ", error),
    );
    const accept = () => call("use_encoder", { encoder: offer.name });
    const action = offer?.is_installed
      ? button(
          offer.is_downloaded ? t.useEncoder(offer.megabytes) : t.downloadEncoder(offer.megabytes),
          accept,
        )
      : offer && note(t.needsExtra("bert"));
    put(element, h(".offer", {}, about, action));
  });
  return element;
}

function weakClasses(classes) {
  const rows = classes
    .slice(0, MOST_WEAK)
    .map((each) =>
      h(
        "tr",
        {},
        h("td", {}, h("a", { href: `#batch/${encodeURIComponent(each.name)}` }, each.name)),
        h("td", {}, t.outOf(each.right, each.tested)),
        h("td", {}, number(each.labels)),
        h("td", {}, each.taken_for ?? ""),
      ),
    );
  const table = h(
    "table",
    {},
    h(
      "tr",
      {},
      t.weakColumns.map((name) => h("th", {}, name)),
    ),
    rows,
  );
  return h(".card", {}, h("h2", {}, t.weak), rows.length ? table : note(t.noWeak));
}

export async function progressView(root, { signal }) {
  const [figure, details] = [h(".card.figure"), h("")];
  const [verdict, explanation] = [h("h2"), h("")];
  const test = h("a.button", { href: "#label/test" }, t.labelTestRows);
  put(
    figure,
    explanation,
    h(
      "",
      {},
      verdict,
      h(".actions.start", {}, h("a.button.primary", { href: "#label" }, t.keepLabelling), test),
    ),
  );
  put(root, h("h1", {}, t.progressTitle), figure, details, encoderOffer(signal));
  const readScore = inOrder("score");
  await watch(
    signal,
    () => [status.step, status.model.n_fits],
    async () => {
      const score = await readScore();
      if (!score) {
        put(explanation, h("p.big", {}, "–"), note(t.testRowsWhy));
        return put(verdict, t.noScore);
      }
      put(
        explanation,
        h("p.big", {}, percent(score.accuracy)),
        h("p", {}, t.interval(percent(score.low), percent(score.high), score.rows)),
        note(t.testRowsWhy, status.multilabel && t.exactMatch),
      );
      put(verdict, t.verdicts[score.advice]);
      const curve = h(".card", {}, h("h2", {}, t.curve));
      put(details, curve, weakClasses(score.weak_classes));
      curve.append(
        score.curve.length > 1
          ? curveChart(score.curve, curve.firstChild.clientWidth || 600)
          : note(t.noCurve),
      );
    },
  );
}
