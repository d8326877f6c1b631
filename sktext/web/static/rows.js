// Many rows at once: a screenful to confirm, and the lists to review.

import { button, h, isComposing, key, note, put, working } from "./dom.js";
import { chooseClass, ownClasses } from "./picker.js";
import { call, changes, done, label, open, status } from "./server.js";
import { percent, t } from "./words.js";

const SCREENFUL = 9;
const PAGE = 50;

export function columns(row) {
  const cells = Object.entries(row.columns).map(([name, cell]) =>
    h("", {}, h("dt", {}, name), h("dd", { dir: "auto" }, cell)),
  );
  return cells.length > 0 && h("dl.columns", {}, cells);
}

export const chips = (names) => names.map((name) => h("span.chip", {}, name));

function rowText(row) {
  const title = row.title ? h("strong", {}, row.title, " ") : null;
  return h(
    "span.words",
    { dir: "auto", title: row.text.length > 200 && row.text },
    title,
    row.text,
  );
}

/** Rows with tick boxes. The arrows move among them, and Enter calls `enter`. */
function tickList(rows, { isTicked, beside, changed, enter }) {
  const boxes = rows.map(() =>
    h("input", { type: "checkbox", checked: isTicked, onchange: changed }),
  );
  const onkeydown = (event) => {
    const at = boxes.indexOf(event.target);
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (at < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    if (move) boxes[at + move]?.focus();
    else if (event.key === "Enter") event.repeat || enter();
    else if (isTicked && boxes[event.key - 1]) boxes[event.key - 1].click();
    else return;
    event.preventDefault();
  };
  const items = rows.map((row, n) =>
    h(
      "li",
      {},
      h("label", {}, boxes[n], isTicked && key(String(n + 1)), rowText(row)),
      beside?.(row),
    ),
  );
  const ticked = () => rows.filter((_, n) => boxes[n].checked);
  return { element: h("ul.rows", { onkeydown }, items), boxes, ticked };
}

/** Screenfuls of the rows that `query` finds, all ticked. What is unticked is not offered again. */
export function screenfuls(element, query, name, finished) {
  const without = [];
  let isBusy = false;

  /** An empty screen may only mean that the model has not caught up. */
  function retry(nFits) {
    const check = () => (status.model.n_fits === nFits ? retry(nFits) : load());
    changes.addEventListener("status", () => element.isConnected && check(), { once: true });
  }

  async function load() {
    const [nFits, focused] = [status.model.n_fits, document.activeElement];
    const { rows } = await call("find_rows", { ...query, without, n: SCREENFUL });
    if (!rows.length) {
      put(element, h(".empty", {}, note(t.noLikeRows)));
      return retry(nFits);
    }
    async function move(chosen) {
      if (isBusy || !name()) return;
      isBusy = true;
      try {
        if (chosen.length && (await label(chosen, [name()])).result === chosen.length) {
          done(t.labelledAs(chosen.length, name()));
        }
        without.push(...rows.map((row) => row.row));
        await (finished && chosen.length ? finished() : load());
      } finally {
        isBusy = false;
      }
    }
    const enter = () => move(list.ticked());
    const confirm = button("", enter, ".primary");
    const changed = () => put(confirm, t.confirmRows(list.ticked().length), key("Enter"));
    const list = tickList(rows, { isTicked: true, changed, enter });
    changed();
    put(
      element,
      list.element,
      h(
        ".actions",
        {},
        note(t.untickHint, status.multilabel && t.onlyThisLabel),
        button(t.otherRows, () => move([])),
        confirm,
      ),
    );
    // An Enter that was meant for something else would confirm rows that nobody has read.
    const active = document.activeElement;
    if ([focused, document.body].includes(active) && !active.matches("input"))
      list.boxes[0].focus();
  }
  return load();
}

function classMenu(chosen, onchange, others = []) {
  const classes = status.classes.map((each) => [
    `class/${each.name}`,
    `${each.name} (${each.count})`,
  ]);
  const options = [...others, ...classes].map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h(
    "select",
    { "aria-label": t.views.classes, onchange: (e) => onchange(e.target.value) },
    options,
  );
}

export async function batchView(root, { parameter }) {
  const classes = ownClasses();
  const heading = [h("h1", {}, t.batchTitle), note(t.batchWhy)];
  if (!classes.length) return put(root, heading, h(".card.empty", {}, note(t.needsClass)));
  const first = status.classes.find((each) => each.name === parameter) ?? classes[0];
  const [element, chosen] = [h(""), h("strong")];

  function load(name) {
    history.replaceState(null, "", `#batch/${encodeURIComponent(name)}`);
    put(chosen, name);
    // A place of their own, or the rows of the class before would stand under this name.
    return screenfuls(put(element, h("")).firstChild, { like: name }, () => name);
  }
  const change = button(t.anotherClass, () => chooseClass(t.anotherClass, load, { mayAdd: false }));
  put(
    root,
    heading,
    h(".card", {}, h(".toolbar", {}, h("h2", {}, t.areThese, chosen), change), element),
  );
  await load(first.name);
}

export async function reviewView(root, { parameter, signal }) {
  let shown = parameter || "suspects";
  let [turn, timer] = [0, 0];
  const element = h("");
  const search = h("input", {
    type: "search",
    placeholder: t.search,
    "aria-label": t.search,
    oninput: (event) => isComposing(event) || typed(),
    oncompositionend: typed,
  });
  const lists = [
    ["suspects", t.suspects],
    ["all", t.allRows],
    ["skipped", t.skippedRows],
  ];
  const menu = classMenu(shown, (value) => ((shown = value), load()), lists);
  shown = menu.value;

  function typed() {
    if (shown === "suspects") shown = menu.value = "all";
    clearTimeout(timer);
    timer = setTimeout(load, 200);
  }

  async function relabel(rows, names, insteadOf) {
    const { result } = await label(rows, names, { insteadOf });
    if (result === rows.length) done(t.labelledAs(result, names.join(", ") || t.none));
    // The counts have changed, and a split has made a class.
    menu.replaceChildren(...classMenu(shown, null, lists).children);
    menu.value = shown;
    await load(true);
  }

  function beside(row) {
    const whole = button(t.open, () => open(row), ".quiet");
    if (!row.suggested) {
      const [guess] = row.labels.length ? [] : row.guesses;
      const guessed = guess && h("span.note", {}, `${guess[0]}? ${percent(guess[1])}`);
      return h(
        ".beside",
        {},
        row.is_test && h("span.note", {}, t.testRow),
        chips(row.labels),
        guessed,
        whole,
      );
    }
    const keep = button(t.keep(row.labels.join(", ")), () => relabel([row], row.labels));
    const change = button(t.changeTo(row.suggested.join(", ") || t.none), () =>
      relabel([row], row.suggested),
    );
    return h(".beside", {}, keep, change, whole);
  }

  async function load(isAfterChange, n = PAGE) {
    const own = ++turn;
    if (signal.aborted) return;
    history.replaceState(null, "", `#review/${encodeURIComponent(shown)}`);
    const name = shown.startsWith("class/") ? shown.slice("class/".length) : null;
    const query = { search: search.value.trim(), label: name, skipped: shown === "skipped", n };
    if (shown === "suspects" && !isAfterChange) put(element, working(t.checking));
    const { rows, total } = await call(
      "find_rows",
      shown === "suspects" ? { suspect: true, n } : query,
    );
    if (own !== turn) return;
    if (!rows.length)
      return put(element, h(".empty", {}, note(shown === "suspects" ? t.noSuspects : t.noRows)));

    const enter = () =>
      list.ticked().length && chooseClass(t.moveTitle, (to) => relabel(list.ticked(), [to], name));
    const move = button([name ? t.moveOrSplit : t.labelTicked, key("Enter")], enter, ".primary");
    const all = h("input", {
      type: "checkbox",
      onchange: () => (list.boxes.forEach((box) => (box.checked = all.checked)), changed()),
    });
    const changed = () => (move.disabled = !list.ticked().length);
    const list = tickList(rows, { isTicked: false, beside, changed, enter });
    changed();
    put(
      element,
      shown === "suspects" && note(t.suspectsWhy),
      h(".toolbar.sticky", {}, h("label.check", {}, all, t.showing(rows.length, total)), move),
      list.element,
      rows.length < total &&
        h(
          ".actions",
          {},
          button(t.showMore, () => load(true, n + PAGE)),
        ),
    );
    if (isAfterChange && document.activeElement === document.body)
      list.boxes[0].focus({ preventScroll: true });
  }

  put(root, h("h1", {}, t.reviewTitle), h(".card", {}, h(".toolbar", {}, menu, search), element));
  await load();
}
