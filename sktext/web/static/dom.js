// Building elements. A string always becomes a text node, so no text is ever read as markup.

import { t } from "./words.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, ...children);
}

/** An element, from a tag with any classes, such as "p.note". */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  return fill(element, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace the children. False and null are left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child !== false && child != null));
  return element;
}

export const button = (text, onclick, kind = "", attributes = {}) =>
  h(`button${kind}`, { type: "button", onclick, ...attributes }, text);
export const key = (name) => h("kbd", {}, name);
export const note = (...text) => h("p.note", {}, text);
export const working = (text, share) =>
  h(".working", {}, note(text), h("progress", { value: share, "aria-label": text }));

/** An input method is using this key. Safari ends its composition before the keydown arrives. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

let toastTimer;
export function toast(...content) {
  const element = put(document.querySelector("#toast"), content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => put(element), 7000);
}

/** A modal form. It stays open if `submit` gives a message, which it then shows. */
export function dialog(title, fields, action, submit) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const message = await submit(Object.fromEntries(new FormData(event.target)));
    if (typeof message === "string") put(problem, message);
    else element.close();
  };
  const actions = action && h(".actions", {}, h("button.primary", {}, action));
  const close = button("×", () => element.close(), ".quiet.close", { "aria-label": t.cancel });
  const form = h("form", { onsubmit }, h("h2", {}, title), fields, problem, actions, close);
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, form);
  document.body.append(element);
  element.showModal();
  return element;
}

export const field = (label, attributes) =>
  h("label.field", {}, label, h("input", { autocomplete: "off", ...attributes }));
