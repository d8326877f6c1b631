// The frame around the views: the tabs, the summary, and which view is shown.

import { classesView } from "./classes.js";
import { h, isComposing, put } from "./dom.js";
import { exportView } from "./export.js";
import { labelView } from "./label.js";
import { progressView } from "./progress.js";
import { batchView, reviewView } from "./rows.js";
import { call, changes, status, undo } from "./server.js";
import { language, number, otherLanguage, percent, t } from "./words.js";

const POLL_MS = 1000;
const views = {
  classes: classesView,
  label: labelView,
  batch: batchView,
  review: reviewView,
  progress: progressView,
  export: exportView,
};
const [nav, main] = ["nav", "main"].map((tag) => document.querySelector(tag));
let leaving = new AbortController();
let focused;
main.addEventListener("focusin", (event) => (focused = event.target.name));

/** The address is #view or #view/parameter. A view's listeners end with its `signal`. */
async function show(event) {
  const [, asked, parameter] = location.hash.match(/^#([^/]*)\/?(.*)/) ?? [];
  const name = Object.hasOwn(views, asked) ? asked : "classes";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  leaving.abort();
  leaving = new AbortController();
  const [root, top] = [h(`.view.${name}-view`), event?.type === "refresh" ? scrollY : 0];
  put(main, root);
  await views[name](root, {
    parameter: decodeURIComponent(parameter ?? ""),
    signal: leaving.signal,
  });
  if (!root.isConnected) return;
  scrollTo(0, top);
  // A view that is drawn again keeps the keyboard's place.
  if (event?.type === "refresh" && focused) {
    root.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
}

const [labelled, accuracy] = [
  h("span", { title: t.copiesCountOnce }),
  h("a.chip", { href: "#progress" }),
];
const pulse = h("span.pulse", { title: t.learning });
function summarise() {
  const { score, model } = status;
  put(labelled, t.labelledOf(number(status.n_labelled), number(status.n_texts)));
  put(accuracy, score && t.accuracyBetween(percent(score.low), percent(score.high)));
  accuracy.hidden = !score;
  pulse.classList.toggle("on", model.is_busy);
  put(problem, model.error && `${t.modelFailed} ${model.error}`);
}

const problem = h("p.problem.wide");
main.before(problem);
document.documentElement.lang = language;
put(
  nav,
  Object.keys(views).map((name) => h("a", { href: `#${name}` }, t.views[name])),
);
const translation = h(
  "a.language",
  { href: `?lang=${otherLanguage}`, lang: otherLanguage },
  t.otherLanguage,
);
translation.addEventListener("click", () => (translation.hash = location.hash));
put(document.querySelector("#summary"), pulse, labelled, accuracy, translation);
changes.addEventListener("status", summarise);
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox])") && event.target.value;
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  if (!isUndo || isTyping || isComposing(event) || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  if (!event.repeat) undo();
});

await call("status");
document.title = `${status.name} · sktext`;
put(
  document.querySelector("#file"),
  h("img", { src: "icon.svg", alt: "" }),
  h("span", {}, status.name),
);
addEventListener("hashchange", show);
changes.addEventListener("refresh", show);
show();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await call("status").catch(() => {});
}
