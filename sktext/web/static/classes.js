// What is there: the classes so far, and the groups of like texts that could become more.

import { button, dialog, field, h, isComposing, note, put, working } from "./dom.js";
import { chooseClass, ownClasses } from "./picker.js";
import { encoderOffer } from "./progress.js";
import { screenfuls } from "./rows.js";
import { call, changes, done, inOrder, refresh, status, typedNames } from "./server.js";
import { number, percent, t } from "./words.js";

async function change(method, parameters, message) {
  await call(method, parameters);
  done(message);
  refresh();
}

function edit(old) {
  const fields = [
    field(t.name, { name: "name", value: old?.name, required: true, pattern: ".*\\S.*" }),
    field(t.description, { name: "description", value: old?.description }),
    note(t.descriptionWhy),
  ];
  dialog(old ? t.editClass : t.addClass, fields, t.save, ({ name, description }) => {
    name = name.trim();
    if (name !== old?.name && status.classes.some((each) => each.name === name)) return t.nameTaken;
    if (!old) return change("add_class", { name, description }, t.added(name));
    return change("edit_class", { name: old.name, new_name: name, description }, t.saved(name));
  });
}

function classRow(each) {
  const { name, count } = each;
  const merge = (into) => change("merge_classes", { name, into }, t.merged(name, into));
  const remove = () => change("delete_class", { name }, t.deleted(name));
  const href = `#review/${encodeURIComponent(`class/${name}`)}`;
  const actions = [
    button(t.edit, () => edit(each), ".quiet", { name: `edit ${name}` }),
    h("a.button.quiet", { href }, t.rowsOrSplit),
    !each.is_none && [
      button(
        t.merge,
        () => chooseClass(t.mergeInto(name), merge, { mayAdd: false, without: name }),
        ".quiet",
      ),
      button(
        t.delete,
        () => dialog(t.deleteTitle(name), note(t.deleteWhy(count)), t.delete, remove),
        ".quiet",
      ),
    ],
  ];
  const about = h(
    "span.name",
    {},
    name,
    each.description ? h("small", {}, each.description) : null,
  );
  return h("li", {}, about, h("span.count", {}, t.nLabels(count)), h(".beside", {}, actions));
}

/** A group is only a suggestion, so just the rows that the person sees and confirms get its label. */
function makeClass(group, place) {
  const name = field(t.name, {
    name: "name",
    value: group.label ?? group.name,
    required: true,
    list: "names",
  });
  const [input, rows] = [name.querySelector("input"), h("")];
  const names = h(
    "datalist",
    { id: "names" },
    ownClasses().map((each) => h("option", { value: each.name })),
  );
  const element = dialog(t.makeClass, [name, names, note(t.nameThenRows), rows], null, () => "");
  element.classList.add("wide");
  input.select();
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !isComposing(event)) rows.querySelector("input")?.focus();
    if (event.key === "Enter") event.preventDefault();
  });
  function chosen() {
    typedNames.add(input.value.trim());
    return input.reportValidity() && input.value.trim();
  }
  screenfuls(rows, { group: place }, chosen, () => (element.close(), refresh()));
}

function groupCard(group, place) {
  const action = group.label ? t.addToClass : t.makeClass;
  return h(
    "article.card.group",
    {},
    h(
      ".toolbar",
      {},
      h("h3", {}, group.label ?? group.name),
      h("span.count", {}, percent(group.share)),
    ),
    h(
      "p.keywords",
      {},
      group.keywords.slice(0, 5).map((word) => h("span.chip", {}, word)),
    ),
    h(
      "ul",
      {},
      group.examples.map((text) => h("li", { dir: "auto" }, text)),
    ),
    button(action, () => makeClass(group, place), group.label ? ".quiet" : "", {
      name: `group ${place}`,
    }),
  );
}

export async function classesView(root, { signal }) {
  const groups = h("section");
  const start = h("a.button.primary", { href: "#label" }, t.startLabelling);
  const heading = h(
    ".toolbar",
    {},
    h("h1", {}, t.views.classes),
    button(t.addClass, () => edit(), "", { name: "add" }),
    start,
  );
  const classes = status.classes.length
    ? h("ul.card.classes", {}, status.classes.map(classRow))
    : note(t.noClasses(number(status.n_rows)));
  put(root, heading, classes, encoderOffer(signal), groups);

  const findGroups = inOrder("groups");
  let version;
  async function load(n) {
    version = status.model.n_groupings;
    if (!version)
      return put(groups, h("h2", {}, t.groups), !status.model.error && working(t.findingGroups));
    const found = await findGroups({ n });
    const cut = (text, factor) => {
      const wanted = Math.max(2, Math[factor > 1 ? "ceil" : "floor"](found.length * factor));
      return button(
        text,
        async () => (await load(wanted), groups.querySelector(`[name="${text}"]`).focus()),
        "",
        { name: text },
      );
    };
    put(
      groups,
      found.length > 0 && [
        h(
          ".toolbar",
          {},
          h("h2", {}, t.nGroups(found.length)),
          cut(t.fewerGroups, 2 / 3),
          cut(t.moreGroups, 1.5),
        ),
        note(t.groupsWhy),
        h(".groups", {}, found.map(groupCard)),
      ],
    );
  }
  changes.addEventListener("status", () => status.model.n_groupings === version || load(), {
    signal,
  });
  await load();
}
