// The URL's fragment holds the view, as in #usage?state=unused&page=2.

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

export function go(changes, { replace = false } = {}) {
  history[replace ? 'replaceState' : 'pushState'](null, '', href(changes));
  dispatchEvent(new Event('hashchange'));
}

export const onChange = (listener) => addEventListener('hashchange', listener);

export const pageNumber = (text) => Math.max(1, Number.parseInt(text, 10) || 1);
