// One row at a time, and one key for each.

import { button, h, isComposing, key, note, put } from "./dom.js";
import { ownClasses, Picker } from "./picker.js";
import { chips, columns } from "./rows.js";
import { call, label, send, status, takeOpened, undo } from "./server.js";
import { t } from "./words.js";

// The words behind a guess take the model's time, which a quick hand would only waste.
const EXPLAIN_AFTER_MS = 200;
let alwaysSeveral;

/** The text, with the spans that speak for the guess marked. Python counts code points. */
function marked(text, spans) {
  const [letters, parts] = [[...text], []];
  let at = 0;
  for (const [start, end] of spans) {
    parts.push(
      letters.slice(at, start).join(""),
      h("mark", {}, letters.slice(start, end).join("")),
    );
    at = end;
  }
  return [...parts, letters.slice(at).join("")];
}

export async function labelView(root, { parameter, signal }) {
  const next = { test: parameter === "test" };
  const [card, last] = [h("article.card.row"), h("p.last")];
  const picker = new Picker(pick, { keys: true });
  const several = h("input", { type: "checkbox", onchange: () => setSeveral(several.checked) });
  const confirm = button(
    [t.confirmTicked, key("Enter")],
    () => decide([...picker.ticked]),
    ".primary",
  );
  const hint = note();
  let row;
  let isBusy = false;

  function show(shown) {
    row = shown;
    if (!row) {
      const more = next.test ? ["#label", t.keepLabelling] : ["#export", t.views.export];
      const links = [h("a.button.primary", { href: more[0] }, more[1])];
      if (status.n_skipped) links.push(h("a.button", { href: "#review/skipped" }, t.skippedRows));
      return put(
        root,
        h(".card.empty", {}, h("h1", {}, next.test ? t.noMoreTest : t.allDone), links),
      );
    }
    const [title, text] = [
      h("h2", { dir: "auto" }, row.title),
      h("p.text", { dir: "auto" }, row.text),
    ];
    const why = note();
    const badge = row.is_test && h("p.badge", {}, h("strong", {}, t.testRow), t.testRowWhy);
    const given =
      row.labels.length > 0 && h("p.keywords", {}, note(t.labelledNow), chips(row.labels));
    put(card, badge, given, row.title ? title : null, text, columns(row), why);
    card.dataset.row = row.row;
    card.classList.toggle("long", row.text.length > 400);
    picker.guesses = new Map(row.guesses);
    const likely = row.guesses.filter(([, share]) => status.multilabel && share >= 0.5);
    const own = row.labels.filter((name) => ownClasses().some((each) => each.name === name));
    tick(several.checked ? (row.labels.length ? own : likely.map(([name]) => name)) : null);
    if (row.guesses.length) setTimeout(() => explain(shown, title, text, why), EXPLAIN_AFTER_MS);
  }

  async function explain(shown, title, text, why) {
    if (row !== shown || signal.aborted) return;
    const words = await call("explain", { row: shown.row, label: shown.guesses[0][0] });
    if (!words.title.length && !words.text.length) return;
    put(title, marked(shown.title, words.title));
    put(text, marked(shown.text, words.text));
    put(why, h("mark", {}, t.markedWords), t.speakFor(shown.guesses[0][0]));
  }

  function tick(names) {
    picker.ticked = names && new Set(names);
    picker.input.value = "";
    picker.reset();
    picker.input.focus({ preventScroll: true });
    const usual = names ? t.severalHint : picker.active < 0 ? t.keysHint : t.guessHint;
    put(hint, ownClasses().length ? usual : t.firstClassHint);
    confirm.hidden = !names;
    confirm.disabled = !names?.length;
  }

  function setSeveral(isOn) {
    several.checked = alwaysSeveral = isOn;
    tick(isOn ? [] : null);
  }

  function pick(name, isOneOfSeveral) {
    if (!picker.ticked && !isOneOfSeveral) return decide([name]);
    const names = new Set(picker.ticked);
    if (!names.delete(name)) names.add(name);
    tick(names.size || several.checked ? [...names] : null);
  }

  /** The page moves on only once the decision is saved. Until then, keys would hit an unseen row. */
  async function step(outcome, request) {
    if (isBusy || !row) return;
    isBusy = true;
    try {
      const answer = await request();
      put(last, h("span.quote", {}, row.title || row.text.slice(0, 200)), h("strong", {}, outcome));
      show(answer.next);
    } catch (error) {
      call("status").then(() => picker.reset());
      throw error;
    } finally {
      isBusy = false;
    }
  }

  const decide = (names) => step(names.join(", ") || t.none, () => label([row], names, { next }));
  const skip = () => step(t.skipped, () => send("skip", { row: row.row }, next));

  function scroll(pages) {
    const text = card.querySelector(".text");
    text.scrollBy(0, 0.9 * pages * text.clientHeight);
  }

  function onKey(event) {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (isComposing(event) || hasModifier || document.querySelector("dialog")) return;
    const isOnControl = event.target !== picker.input && event.target.matches("a, button, input");
    if (picker.input.value || (isOnControl && [" ", "Enter"].includes(event.key))) return;
    const digit = /^\d$/.test(event.key)
      ? event.key
      : event.shiftKey && event.code.match(/^Digit([1-9])/)?.[1];
    const actions = {
      0: () => decide([]),
      "+": () => setSeveral(!several.checked),
      PageDown: () => scroll(1),
      PageUp: () => scroll(-1),
      ArrowRight: skip,
      ArrowLeft: () => isBusy || undo(),
    };
    if (picker.ticked?.size) actions.Enter = () => decide([...picker.ticked]);
    const option = picker.numbered[digit - 1];
    const action = option ? () => pick(option.name, digit !== event.key) : actions[event.key];
    if (action || (digit && picker.numbered.length)) {
      event.preventDefault();
      if (!event.repeat) action?.();
    } else if (event.target !== picker.input && event.key !== "Tab" && event.key !== "Shift") {
      picker.input.focus();
      picker.onKey(event);
    }
  }

  several.checked = alwaysSeveral ?? status.multilabel;
  const first = await (takeOpened() ?? call("ask", next));
  if (signal.aborted) return;
  const others = h(
    ".keys",
    {},
    button([key("0"), t.none], () => decide([])),
    button([key("→"), t.skip], skip),
    button([key("←"), t.undo], undo),
  );
  const toggle = h("label.check", {}, several, t.several, key("+"));
  const choices = h("section.choices", {}, picker.element, confirm, others, toggle, hint);
  put(root, h(".labelling", {}, h("", {}, card, last), choices));
  document.addEventListener("keydown", onKey, { signal });
  show(first);
}
