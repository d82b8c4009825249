import { h, present } from './dom.js';

// Only an answer that came this quickly is asked for again unbidden, so that
// open tabs put no real load on a large installation.
const CHEAP_MS = 300;

const regions = new Set();

// A Region is a part of a view that loads on its own, with its own loading and error states.
export class Region {
  #key;
  #build;
  #abort;
  #cheap = false;

  constructor(spec = 'div') {
    this.element = h(`${spec}.region`, h('p.loading', 'Loading…'));
    regions.add(this);
  }

  // load shows what build(signal) resolves to, unless it already shows the same inputs.
  load(inputs, build) {
    const key = JSON.stringify(inputs);
    if (key === this.#key) return;
    this.#key = key;
    this.#build = build;
    this.#retry();
  }

  #retry() {
    this.element.ariaBusy = 'true';
    this.#run();
  }

  async #run() {
    this.#abort?.abort();
    const { signal } = (this.#abort = new AbortController());
    const started = performance.now();
    this.#cheap = false;
    // A failure replaces the old answer, which would otherwise pass for the present one.
    const content = await this.#build(signal).catch((error) => h('div.notice.bad', { role: 'alert' },
      h('strong', 'This could not be loaded'), h('p', error.message),
      h('button', { type: 'button', onclick: () => this.#retry() }, 'Try again')));
    if (signal.aborted) return;
    this.#cheap = performance.now() - started < CHEAP_MS;
    this.#show(present(content));
  }

  #show(nodes) {
    this.element.ariaBusy = 'false';
    const old = [...this.element.childNodes];
    const focused = this.element.contains(document.activeElement) && document.activeElement.id;
    const scrolled = [...this.element.querySelectorAll('.scroll')].map((box) => [box.scrollLeft, box.scrollTop]);
    // Leaving an unchanged notice in place keeps screen readers from repeating it.
    if (old.length === nodes.length) {
      old.forEach((node, i) => (node.role && node.isEqualNode(nodes[i])) || node.replaceWith(nodes[i]));
    } else {
      this.element.replaceChildren(...nodes);
    }
    this.element.querySelectorAll('.scroll').forEach((box, i) => box.scrollTo(...(scrolled[i] ?? [0, 0])));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  expire() {
    this.#key = undefined;
  }

  refresh() {
    if (!this.element.isConnected) regions.delete(this);
    else if (this.#cheap && !this.element.closest('[hidden], dialog:not([open])')) this.#run();
  }
}

// expire makes the next load of every region ask again.
export const expire = () => regions.forEach((region) => region.expire());
export const refresh = () => regions.forEach((region) => region.refresh());
