// The checkboxes that select the timeline's signal lanes.
import { ESTIMATE_NOTE, getSignalLabel, isAngle } from "./signals.js";

/** @import { Signal } from "./signals.js" */

const DEFAULT_SIGNAL_NAMES = ["AU01", "AU12", "head_turn"];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

export class SignalChooser {
  #element;
  #onChange;
  #summary = createElement("summary");
  /** @type {Signal[] | null} */
  #signals = null;

  /**
   * @param {HTMLElement} element
   * @param {(names: string[]) => void} onChange
   * @param {string[] | null} names the initial selection, or null for the default
   */
  constructor(element, onChange, names = null) {
    this.#element = element;
    this.#onChange = onChange;
    this.names = names ?? DEFAULT_SIGNAL_NAMES;
    element.classList.add("signal-chooser");
  }

  /**
   * Rebuilds the checkboxes only if `signals` changed, so that they keep the focus.
   * @param {Signal[]} signals
   */
  showSignals(signals) {
    if (JSON.stringify(signals) === JSON.stringify(this.#signals)) return;
    this.#signals = signals;
    if (!signals.length) {
      const text = "This analysis has no action units or head pose. Analyse again to add them.";
      this.#element.replaceChildren(createElement("p", text));
      return;
    }
    const actionUnits = signals.filter((signal) => !isAngle(signal));
    this.#element.replaceChildren(
      createElement(
        "details",
        this.#summary,
        this.#createGroup("Action units", actionUnits),
        this.#createGroup("Head pose", signals.filter(isAngle)),
        createElement("p", ESTIMATE_NOTE),
      ),
    );
    this.#updateSummary();
  }

  /**
   * @param {string} title
   * @param {Signal[]} signals
   */
  #createGroup(title, signals) {
    const labels = signals.map((signal) => {
      const checkbox = createElement("input");
      checkbox.type = "checkbox";
      checkbox.checked = this.names.includes(signal.name);
      checkbox.onchange = () => {
        const otherNames = this.names.filter((name) => name !== signal.name);
        this.names = checkbox.checked ? [...otherNames, signal.name] : otherNames;
        this.#updateSummary();
        this.#onChange(this.names);
      };
      return createElement("label", checkbox, getSignalLabel(signal));
    });
    return createElement("fieldset", createElement("legend", title), ...labels);
  }

  #updateSummary() {
    const signals = this.#signals ?? [];
    const count = signals.filter(({ name }) => this.names.includes(name)).length;
    this.#summary.textContent = `Action units and head pose: ${count} of ${signals.length} shown`;
  }
}
