import { h, present } from './dom.js';

// A region asks again after ten times as long as its answer took, within these limits.
// So a slow installation spends at most about a tenth of its time on each open region.
const REST_PER_WORK = 10;
const SHORTEST_REST_MS = 5000;
const LONGEST_REST_MS = 300_000;
// After a failure the rest starts at the shortest, and doubles up to this.
const LONGEST_RETRY_MS = 30_000;
// A request that has no reply after this long is taken for lost, and is sent again.
const LOST_MS = 300_000;
// A refresh replaces elements. So it waits this long for someone who has selected text, or is busy with
// one of BUSY: reading a chart, in the middle of a click, or waiting for the outcome of a download.
const COURTESY_MS = 60_000;
const BUSY = '.plot:hover, .plot:focus, :active, .download [aria-disabled="true"], .fault:not(:empty)';

const regions = new Set();
const listeners = [];
const announce = () => listeners.forEach((listener) => listener());

// A Region is a part of a view that loads on its own and keeps itself up to date.
// It never shows the answer to an earlier question, or one that it has failed to renew.
export class Region {
  asOf; // when the answer on the screen was asked for
  rest; // how long it waits between two answers
  failure; // the message of the last attempt, if that failed
  loading = false; // true while someone is waiting for it, and false during a refresh

  #inputs;
  #build;
  #abort;
  #due = Infinity;
  #failures = 0;
  #focused; // an ID, since a new answer replaces the element
  #placeholder = h('p.loading', 'Loading…');

  constructor(spec = 'div') {
    this.element = h(`${spec}.region`, this.#placeholder);
  }

  // load shows what build(signal) resolves to, unless it already shows the same inputs.
  load(inputs, build) {
    regions.add(this);
    this.#build = build;
    const text = JSON.stringify(inputs);
    if (text === this.#inputs) return;
    this.#inputs = text;
    this.#noteFocus();
    // The old answer is hidden and not removed, so that the page keeps its length.
    this.element.classList.toggle('superseded', this.element.firstChild !== this.#placeholder);
    this.element.append(this.#placeholder);
    [this.asOf, this.failure, this.#failures] = [undefined, undefined, 0];
    this.reload();
  }

  reload() {
    this.loading = true;
    this.element.ariaBusy = 'true';
    this.#run();
    announce();
  }

  refreshIfDue() {
    const overdue = Date.now() - this.#due;
    if (overdue >= 0 && (overdue >= COURTESY_MS || !this.#isInUse())) this.#run();
  }

  #isInUse() {
    const selection = getSelection();
    return (!selection.isCollapsed && selection.containsNode(this.element, true)) || this.element.querySelector(BUSY);
  }

  // stop ends the request under way. The next load starts afresh.
  stop() {
    this.#abort?.abort();
    this.#inputs = undefined;
    regions.delete(this);
  }

  async #run() {
    this.#abort?.abort();
    const { signal } = (this.#abort = new AbortController());
    const started = Date.now();
    this.#due = started + LOST_MS;
    let [content, failure] = [h('p.unavailable', 'This could not be loaded.'), undefined];
    try {
      content = await this.#build(signal);
    } catch (error) {
      failure = error.message;
    }
    if (signal.aborted) return;

    const took = Date.now() - started;
    this.#failures = failure ? this.#failures + 1 : 0;
    this.rest = failure
      ? Math.min(SHORTEST_REST_MS * 2 ** (this.#failures - 1), LONGEST_RETRY_MS) + took
      : Math.min(Math.max(took * REST_PER_WORK, SHORTEST_REST_MS), LONGEST_REST_MS);
    this.#due = Date.now() + this.rest;
    [this.asOf, this.failure, this.loading] = [failure ? undefined : started, failure, false];
    this.#show(present(content));
    announce();
  }

  #noteFocus() {
    if (this.element.contains(document.activeElement)) this.#focused = document.activeElement.id;
  }

  #show(nodes) {
    const isRefresh = !this.element.classList.contains('superseded');
    const scrolled = isRefresh ? [...this.element.querySelectorAll('.scroll')].map((box) => [box.scrollLeft, box.scrollTop]) : [];
    this.#noteFocus();
    this.#placeholder.remove();
    const old = [...this.element.childNodes];
    // Leaving an unchanged notice in place keeps screen readers from repeating it.
    if (isRefresh && old.length === nodes.length) {
      old.forEach((node, i) => (node.role && node.isEqualNode(nodes[i])) || node.replaceWith(nodes[i]));
    } else {
      this.element.replaceChildren(...nodes);
    }
    this.element.classList.remove('superseded');
    this.element.ariaBusy = 'false';
    this.element.querySelectorAll('.scroll').forEach((box, i) => scrolled[i] && box.scrollTo(...scrolled[i]));
    if (this.#focused && document.activeElement === document.body) document.getElementById(this.#focused)?.focus({ preventScroll: true });
    this.#focused = undefined;
  }
}

// activeRegions returns the regions on the screen, and stops those that have left it.
export function activeRegions() {
  for (const region of regions) {
    if (!region.element.isConnected || region.element.closest('[hidden], dialog:not([open])')) region.stop();
  }
  return [...regions];
}

// onRegionChange calls the listener whenever a region starts to load, or shows an answer.
export const onRegionChange = (listener) => listeners.push(listener);
