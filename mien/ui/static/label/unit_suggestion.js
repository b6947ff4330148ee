// The action units that the model suggests for the current event. They count only once accepted.
import { el } from "../dom.js";
import { getSignalLabel } from "../signals.js";
import { keyButton } from "./keys.js";

/**
 * @import { Signal } from "../signals.js"
 * @typedef {{ source: string, id: string, span: number[] }} SuggestionQuery
 * @typedef {{ units: string, signals: Signal[] }} Suggestion
 */

export const ACCEPT_KEY = "T";

export class UnitSuggestion {
  #element;
  #fetchSuggestion;
  #onAccept;
  #onShown;
  #queryKey = "null";
  #units = "";

  /**
   * @param {HTMLElement} element
   * @param {(query: SuggestionQuery) => Promise<Suggestion | null>} fetchSuggestion
   * @param {{ onAccept: (units: string) => void, onShown: () => void }} callbacks
   */
  constructor(element, fetchSuggestion, { onAccept, onShown }) {
    this.#element = element;
    this.#fetchSuggestion = fetchSuggestion;
    this.#onAccept = onAccept;
    this.#onShown = onShown;
  }

  /** @param {SuggestionQuery | null} query null hides the suggestion */
  async showSuggestion(query) {
    const queryKey = JSON.stringify(query);
    if (queryKey === this.#queryKey) return;
    this.#queryKey = queryKey;
    this.#units = "";
    this.#element.replaceChildren();
    // Labelling goes on without a suggestion, and the outbox reports an unreachable server.
    const suggestion = query && (await this.#fetchSuggestion(query).catch(() => null));
    if (!suggestion || queryKey !== this.#queryKey) return;
    this.#units = suggestion.units;
    if (!suggestion.units) {
      this.#element.replaceChildren(el("span.muted", {}, "No action unit is suggested."));
      return;
    }
    const labels = suggestion.signals.map(getSignalLabel).join(", ");
    this.#element.replaceChildren(
      el("span.muted.grow", {}, `The model's estimate: ${labels}`),
      keyButton(ACCEPT_KEY, `Use ${suggestion.units}`, () => this.acceptSuggestion()),
    );
    this.#onShown();
  }

  acceptSuggestion() {
    if (this.#units) this.#onAccept(this.#units);
  }
}
