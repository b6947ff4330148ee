// Small helpers for building the page. Text is always set as text, never parsed as HTML.

/** el("button.primary", { onclick }, "Label"): a tag with classes, its properties, its children. */
export function el(spec, properties = {}, ...children) {
  const [tag, ...classes] = spec.split("."), node = document.createElement(tag || "div");
  node.classList.add(...classes);
  const { style = {}, ...rest } = properties;
  Object.assign(node, rest);
  Object.assign(node.style, style);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** The elements under `root` by their data-part name. */
export function parts(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

/** Gives `guard(handler)`: the same handler, with any error shown in `box` until the next try. */
export function errorsIn(box) {
  return (handler) => async (...args) => {
    box.hidden = true;
    try {
      return await handler(...args);
    } catch (error) {
      if (error.name === "AbortError") return;
      box.textContent = error.message.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
      box.hidden = false;
      box.scrollIntoView({ block: "nearest" });
    }
  };
}

/** Leaves equal text alone, which would cost a layout and be read out again by a screen reader. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Makes a label with a file input take dropped files too. `onFiles` gets the first file, and all of them. */
export function dropZone(label, onFiles) {
  const input = label.querySelector("input"), offer = (files) => files.length && onFiles(files[0], files);
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    offer(files);
  };
  if (input.files.length) queueMicrotask(input.onchange); // chosen before this script had loaded
  label.ondragover = label.ondragleave = label.ondrop = (event) => {
    event.preventDefault();
    label.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") offer([...event.dataTransfer.files]);
  };
}

export function onSubmit(form, handler) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handler(form.elements);
  };
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const dateAndTime = (stamp) => new Date(stamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const percent = (share) => `${Math.round(share * 100)}%`;
export const plural = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
