// Choosing a class: a list to pick from, and a box that finds a class or names a new one.

import { dialog, h, isComposing, key, put } from "./dom.js";
import { status, typedNames } from "./server.js";
import { percent, t } from "./words.js";

const N_KEYS = 9;
const MOST_SHOWN = 60;
const fold = (text) => text.normalize("NFKC").toLowerCase().replaceAll("_", " ");
export const ownClasses = () => status.classes.filter((each) => !each.is_none);
let count = 0;

/** Those that have every typed word: the very name first, then its start, its middle, a description. */
function find(classes, query) {
  const words = fold(query).split(/\s+/);
  const has = (text) => words.every((word) => fold(text).includes(word));
  const rank = ({ name }) =>
    [fold(name) === fold(query), fold(name).startsWith(words[0]), has(name), true].indexOf(true);
  const found = classes.filter((each) => has(`${each.name} ${each.description}`));
  return found.sort((a, b) => rank(a) - rank(b));
}

export class Picker {
  guesses = new Map();
  ticked = null;

  /** `pick` gets a name. With `keys`, the first nine have digits. */
  constructor(pick, { keys = false, mayAdd = true, without } = {}) {
    Object.assign(this, { pick, keys, mayAdd, without, id: `picker-${++count}` });
    const placeholder = mayAdd ? t.findOrAdd : t.findClass;
    this.list = h("ul.options", { id: this.id, role: "listbox", "aria-label": t.views.classes });
    this.input = h("input.find", {
      placeholder,
      autocomplete: "off",
      role: "combobox",
      "aria-label": placeholder,
      "aria-controls": this.id,
      "aria-expanded": "true",
      oninput: () => this.reset(),
      onkeydown: (event) => this.onKey(event),
    });
    this.element = h(".picker", {}, this.input, this.list);
    this.reset();
  }

  reset() {
    const query = this.input.value.trim();
    const classes = ownClasses().filter((each) => each.name !== this.without);
    const likely = (each) => this.guesses.get(each.name) ?? -1;
    const sorted = [...classes].sort((a, b) => likely(b) - likely(a));
    // While every class has a digit, it keeps that digit, so that the hand can learn it.
    const numbered = classes.length <= N_KEYS ? classes : sorted.slice(0, N_KEYS);
    this.numbered = this.keys && !this.input.value ? numbered : [];
    this.options = (query ? find(sorted, query) : sorted).slice(0, MOST_SHOWN);
    for (const name of this.ticked ?? []) {
      const isListed = this.options.some((each) => each.name === name);
      if (!query && !isListed) this.options.unshift({ name });
    }
    if (query && this.mayAdd && !status.classes.some((each) => fold(each.name) === fold(query))) {
      this.options.push({ name: query, isNew: true });
    }
    const isGuessed = this.guesses.has(this.options[0]?.name) && !this.ticked;
    const isNoneLikelier = Math.max(...this.guesses.values()) > likely(sorted[0] ?? {});
    this.active = query || (isGuessed && !isNoneLikelier) ? 0 : -1;
    this.draw();
    this.list.scrollTop = 0;
  }

  draw() {
    const items = this.options.map((option, place) => {
      const [digit, share] = [this.numbered.indexOf(option) + 1, this.guesses.get(option.name)];
      const attributes = {
        id: `${this.id}-${place}`,
        role: "option",
        "aria-selected": String(place === this.active),
        "aria-checked": this.ticked && String(this.ticked.has(option.name)),
        onmousedown: (event) => event.preventDefault(),
        onclick: (event) => this.choose(option, event),
      };
      return h(
        "li",
        attributes,
        share !== undefined && h("span.fill", { style: { width: percent(share) } }),
        digit ? key(String(digit)) : this.numbered.length > 0 && h("span.no-key"),
        h(
          "span.name",
          {},
          option.isNew ? t.newClassNamed(option.name) : option.name,
          option.description ? h("small", {}, option.description) : null,
        ),
        share >= 0.01 && h("span.share", {}, percent(share)),
        place === this.active && key("Enter"),
      );
    });
    put(this.list, items);
    this.input.setAttribute("aria-activedescendant", items[this.active]?.id ?? "");
    return items[this.active];
  }

  choose(option, event) {
    if (option.isNew) typedNames.add(option.name);
    this.pick(option.name, event.shiftKey);
  }

  onKey(event) {
    if (isComposing(event)) return;
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) {
      this.active = Math.max(-1, Math.min(this.active + move, this.options.length - 1));
      this.draw()?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && this.options[this.active]) {
      if (!event.repeat) this.choose(this.options[this.active], event);
    } else if (event.key === "Escape" && this.input.value) {
      this.input.value = "";
      this.reset();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }
}

/** Ask for one class in a dialog. */
export function chooseClass(title, chosen, options) {
  const picker = new Picker((name) => (element.close(), chosen(name)), options);
  const element = dialog(title, picker.element, null, () => "");
}
