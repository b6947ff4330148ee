// What the browser keeps between visits. Where storage is blocked or full, it keeps nothing.

function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

export const recall = (key) => attempt(() => JSON.parse(localStorage.getItem(`mien.${key}`)));
export const remember = (key, value) => attempt(() => localStorage.setItem(`mien.${key}`, JSON.stringify(value)));
export const forget = (key) => attempt(() => localStorage.removeItem(`mien.${key}`));
export const keysUnder = (prefix) =>
  (attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(`mien.${prefix}`)).map((key) => key.slice(5));

/** Fills a form as it was last left, and gives a function that keeps its present values. */
export function keptForm(form, key) {
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  const fields = [...form.elements].filter((field) => field.name), kept = recall(key) ?? {};
  for (const field of fields) if (field.name in kept) field[property(field)] = kept[field.name];
  return () => remember(key, Object.fromEntries(fields.map((field) => [field.name, field[property(field)]])));
}
