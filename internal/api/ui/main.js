import { onRefusal, setToken } from './api.js';
import { healthView } from './health.js';
import { readingsView } from './readings.js';
import { expire, refresh } from './region.js';
import { current, onChange } from './route.js';
import { usageView } from './usage.js';

const REFRESH_MS = 5000;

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
}

function reload() {
  expire();
  show();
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
  resizing = setTimeout(reload, 200);
});

setInterval(() => {
  const reading = !getSelection().isCollapsed || document.querySelector('.plot:hover, .plot:focus');
  if (!document.hidden && !reading) refresh();
}, REFRESH_MS);

document.getElementById('refresh').addEventListener('click', reload);
onChange(show);
show();
