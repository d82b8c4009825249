import { onRefusal, setToken } from './api.js';
import { reloadAll, showFreshness } from './freshness.js';
import { healthView } from './health.js';
import { readingsView } from './readings.js';
import { activeRegions, onRegionChange } from './region.js';
import { current, follow, restoreScroll } from './route.js';
import { usageView } from './usage.js';

const TICK_MS = 250;

// A view is built once, so that its controls keep their focus, and update()
// brings it in line with the URL.
const views = new Map([['usage', usageView], ['readings', readingsView], ['health', healthView]]);
const [holder, signIn, token] = ['view', 'sign-in', 'token'].map((id) => document.getElementById(id));
let shown = {};

function show() {
  const { view, params } = current();
  const name = views.has(view) ? view : 'usage';
  if (shown.name !== name) {
    shown = { name, ...views.get(name)() };
    holder.replaceChildren(shown.element);
    for (const link of document.querySelectorAll('.top nav a')) {
      link.ariaCurrent = link.hash === `#${name}` ? 'page' : null;
      if (link.ariaCurrent) document.title = `${link.textContent} · Tallymeter`;
    }
  }
  if (signIn.hidden) shown.update(params);
  queueMicrotask(settle);
}

function settle() {
  showFreshness();
  restoreScroll(activeRegions().every((region) => !region.loading));
}

onRefusal((hadToken) => {
  holder.replaceChildren();
  shown = {};
  holder.hidden = true;
  signIn.hidden = false;
  document.getElementById('refused').hidden = !hadToken;
  token.focus();
});

signIn.addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(token.value.trim());
  signIn.reset();
  signIn.hidden = true;
  holder.hidden = false;
  show();
});

// Charts are drawn for one width.
let width = innerWidth;
let resizing;
addEventListener('resize', () => {
  if (innerWidth === width) return;
  width = innerWidth;
  clearTimeout(resizing);
  resizing = setTimeout(reloadAll, 200);
});

setInterval(() => {
  if (document.hidden) return;
  activeRegions().forEach((region) => region.refreshIfDue());
  showFreshness();
}, TICK_MS);

document.getElementById('refresh').addEventListener('click', reloadAll);
// A view starts several regions in one go, and only then is it known which are on the screen.
onRegionChange(() => queueMicrotask(settle));
follow(show);
