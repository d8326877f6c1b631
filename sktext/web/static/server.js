// Calls to the Labeller's methods. Every answer brings its status too.

import { button, h, put, toast } from "./dom.js";
import { t } from "./words.js";

// A tab undoes only its own steps. Its name is stored just while it reloads, so a copy gets another.
const author = sessionStorage.getItem("author") ?? crypto.randomUUID();
sessionStorage.removeItem("author");
addEventListener("pagehide", () => sessionStorage.setItem("author", author));

export let status;
export const changes = new EventTarget();
const alert = document.querySelector("#alert");

/** It only has to stop what was being done. Any message is on the page already. */
class Failure extends Error {}
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Failure) event.preventDefault();
});

function fail(kind, detail) {
  const close = button(t.close, () => (alert.hidden = true));
  put(alert, h("", {}, h("strong", {}, t.failures[kind]), detail && h("p", {}, detail)), close);
  alert.dataset.kind = kind;
  alert.hidden = false;
  throw new Failure(kind);
}

/** Return the whole answer. With `next`, it has the next row to label as well. */
export async function send(method, parameters = {}, next) {
  const body = JSON.stringify({ parameters, author, next });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/${method}`, { method: "POST", headers, body }).catch(
    () => null,
  );
  if (!response || response.status === 403) fail("stopped");
  const answer = await response.json().catch(() => ({}));
  if (answer.status?.serial > (status?.serial ?? -1)) {
    if (alert.dataset.kind === "stopped" || answer.status.step !== status?.step)
      alert.hidden = true;
    // A toast's Undo is for the step that it tells of.
    if (answer.status.step !== status?.step) toast();
    status = answer.status;
    changes.dispatchEvent(new Event("status"));
  }
  if (!response.ok) fail(response.status === 507 ? "disk" : "refused", answer.error);
  return answer;
}

export const call = async (method, parameters) => (await send(method, parameters)).result;

/** Calls to one method, where an answer goes no further if a later call has had its own. */
export function inOrder(method) {
  let [sent, answered] = [0, 0];
  return async (parameters) => {
    const own = ++sent;
    const result = await call(method, parameters);
    if (own < answered) throw new Failure("outdated");
    answered = own;
    return result;
  };
}

export const refresh = () => changes.dispatchEvent(new Event("refresh"));

// A row that the view Label is to show next, in place of the model's choice.
let opened;

export function takeOpened() {
  const row = opened;
  opened = null;
  return row;
}

/** The row is read again, since its labels may have changed after its list was drawn. */
export function open({ row }) {
  opened = call("find_rows", { row }).then(({ rows }) => rows[0]);
  location.hash = "#label";
}

/** The step may have been taken in another view, so one Ctrl-Z too many must not go unseen. */
function describeUndo(rows, before, after) {
  const only = (these, those) => these.find((a) => !those.some((b) => a.name === b.name))?.name;
  const [gone, back] = [only(before, after), only(after, before)];
  if (back) return gone ? t.undoneRename(gone, back) : t.undoneRemoval(back);
  if (gone) return t.undoneClass(gone);
  return rows.length > 1 ? t.undoneRows(rows.length) : t.undone;
}

export async function undo() {
  const before = status.classes;
  const rows = await call("undo");
  toast(rows ? describeUndo(rows, before, status.classes) : t.nothingToUndo);
  if (!rows) return;
  // In the middle of labelling, the row comes back to be asked again.
  if (rows.length === 1 && location.hash.startsWith("#label")) opened = rows[0];
  refresh();
}

export const done = (message) => toast(h("span", {}, message), button(t.undo, undo));

// Only a name that was just typed may become a class, not one that another tab has since renamed.
export const typedNames = new Set();

/** Label rows as they were when shown. What another tab has decided since is left alone. */
export async function label(rows, labels, { next, insteadOf } = {}) {
  const since = Math.min(...rows.map((row) => row.step));
  const parameters = {
    rows: rows.map((row) => row.row),
    labels,
    since,
    instead_of: insteadOf,
    none_name: t.none,
  };
  const answer = await send(
    "label",
    { ...parameters, add: labels.some((n) => typedNames.has(n)) },
    next,
  );
  typedNames.clear();
  if (answer.result < rows.length) toast(t.takenByAnotherTab(rows.length - answer.result));
  return answer;
}

export async function download(name) {
  const response = await fetch(`files/${name}`).catch(() => null);
  if (!response || response.status === 403) fail("stopped");
  if (!response.ok) fail("refused", (await response.json().catch(() => ({}))).error);
  return response.blob();
}
