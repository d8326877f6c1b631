// Taking it away: the labelled table, its counts, and a tuned model.

import { chartFile, countsChart } from "./charts.js";
import { button, h, note, put, working } from "./dom.js";
import { watch } from "./progress.js";
import { call, download, status } from "./server.js";
import { number, percent, t } from "./words.js";

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function tableCard(card, signal) {
  const [heading, progress] = [h("h2", {}, t.tableTitle), h("")];
  put(card, heading, progress);
  watch(
    signal,
    () => status.model.predicting,
    () => put(progress, working(t.labellingAll, status.model.predicting)),
  );
  const counts = await call("counts");
  if (!counts.length) return put(card, heading, note(t.needsLabels));
  const stem = status.name.replace(/\..*/, "");
  const get = (what, suffix) => async (event) => {
    event.target.setAttribute("aria-busy", "true");
    try {
      save(await download(`${what}.${suffix}`), `${stem}-${what}.${suffix}`);
    } finally {
      event.target.removeAttribute("aria-busy");
    }
  };
  const chart = countsChart(counts, heading.clientWidth || 600);
  const hasModel = counts.some((each) => each.model);
  const { score } = status;
  put(
    card,
    heading,
    note(
      t.tableWhy,
      " ",
      hasModel
        ? score
          ? t.tableAccuracy(percent(score.low), percent(score.high))
          : t.tableUnscored
        : status.n_labelled < status.n_texts && t.needsLabels,
    ),
    h(
      ".actions.start",
      {},
      status.formats.map((suffix, n) =>
        button(t.formats[suffix], get("labelled", suffix), n ? "" : ".primary"),
      ),
      button(t.saveCounts, get("counts", status.formats[0])),
      button(t.saveChart, () => save(chartFile(chart), `${stem}-counts.svg`)),
    ),
    h("h3", {}, t.counts),
    h(".scroll", { tabindex: 0 }, chart),
  );
}

function outcome({ state, error, folder, rows, model, export: small }) {
  if (state === "failed") return h("p.problem", {}, t.trainingFailed, " ", error);
  if (state === "cancelled") return note(t.trainingCancelled);
  const line = (found, about) =>
    found &&
    h(
      "li",
      {},
      h("span.code", {}, found.name),
      " ",
      about(number(found.megabytes)),
      found.accuracy !== null && t.scored(percent(found.accuracy), rows),
    );
  return h(
    ".outcome",
    {},
    h("strong", {}, t.savedIn),
    h("p.code", {}, folder),
    h("ul", {}, line(model, t.tunedModel), line(small, t.exportedModel)),
    !small && note(t.needsExtra("export")),
  );
}

function modelCard(card, signal) {
  const minutes = h(
    "select",
    { "aria-label": t.searchFor },
    [1, 5, 15].map((n) => h("option", { value: n, selected: n === 5 }, t.minutes(n))),
  );
  const start = () => call("train", { time_limit: 60 * minutes.value });
  const [report, action] = [h("", { "aria-live": "polite" }), h(".actions.start")];
  put(card, h("h2", {}, t.modelTitle), note(t.modelWhy), report, action);
  const isRunning = () => status.training?.state === "running";
  const canTrain = () => status.classes.filter((each) => each.count).length > 1;
  watch(
    signal,
    () => status.training,
    () => {
      const { training } = status;
      if (!isRunning()) return put(report, training && outcome(training));
      put(
        report,
        working(`${t.stages[training.stage]} ${t.elapsed(training.seconds)}`, training.progress),
      );
    },
  );
  watch(
    signal,
    () => [isRunning(), canTrain()],
    () => {
      const hadFocus = action.contains(document.activeElement);
      put(
        action,
        isRunning()
          ? button(t.cancel, () => call("cancel_training"))
          : [
              button(t.train, start, ".primary", { disabled: !canTrain() }),
              h("label.check", {}, t.searchFor, minutes),
            ],
      );
      if (hadFocus) action.firstChild.focus();
    },
  );
}

export async function exportView(root, { signal }) {
  const [table, model] = [h("section.card"), h("section.card")];
  put(root, h("h1", {}, t.exportTitle), table, model);
  modelCard(model, signal);
  await tableCard(table, signal);
}
