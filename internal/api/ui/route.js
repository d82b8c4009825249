// The URL's fragment holds the view, as in #usage?state=unused&page=2. Each entry in the
// history also remembers how far the page was scrolled, and which address came before it.

const SCROLL_REST_MS = 200;

let show = () => {};
let scrollToRestore; // set until the entry's content has loaded, or the user takes over
let scrolling;

export function current() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

// href is the present view with some parameters changed. An empty one is dropped.
// So is key, or a link drawn behind that key's dialog would open it again.
export function href(changes) {
  const { view, params } = current();
  const query = new URLSearchParams(Object.entries({ ...params, key: '', ...changes }).filter(([, value]) => value));
  return `#${view || 'usage'}${String(query) && `?${query}`}`;
}

function saveScroll() {
  clearTimeout(scrolling);
  if (scrollToRestore === undefined) history.replaceState({ ...history.state, scroll: scrollY }, '');
}

function push(address, state = {}) {
  if (address === location.hash) return;
  saveScroll();
  scrollToRestore = undefined;
  const { view } = current();
  history.pushState({ ...state, previous: location.hash, scroll: scrollY }, '', address);
  if (current().view !== view) scrollTo(0, 0);
  show();
}

// go adds an entry to the history.
export const go = (changes) => push(href(changes));

// amend changes the present entry.
export function amend(changes) {
  history.replaceState(history.state, '', href(changes));
  show();
}

// edit is go for a control that is typed in. Its changes in a row make one entry, so Back undoes them together.
export const edit = (control, changes) => (history.state?.control === control.id ? amend(changes) : push(href(changes), { control: control.id }));

// dismiss goes back if that makes these changes, so that a dialog which was closed is not in Back's way.
export const dismiss = (changes) => (history.state?.previous === href(changes) ? history.back() : amend(changes));

// restoreScroll returns to where the entry was left. Call it as content arrives, until isLoaded.
export function restoreScroll(isLoaded) {
  if (scrollToRestore !== undefined) scrollTo(0, scrollToRestore);
  if (isLoaded) scrollToRestore = undefined;
}

// follow calls the listener now, and whenever the address changes.
export function follow(listener) {
  show = listener;
  // The browser would restore the position before the content is there.
  history.scrollRestoration = 'manual';
  const arrive = () => {
    clearTimeout(scrolling);
    scrollToRestore = history.state?.scroll ?? 0;
    show();
  };
  addEventListener('popstate', arrive);
  addEventListener('scroll', () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(saveScroll, SCROLL_REST_MS);
  });
  for (const type of ['wheel', 'pointerdown', 'keydown']) addEventListener(type, () => { scrollToRestore = undefined; });
  addEventListener('click', (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    push(link.hash);
  });
  arrive();
}

export const pageNumber = (text) => Math.max(1, Number.parseInt(text, 10) || 1);
