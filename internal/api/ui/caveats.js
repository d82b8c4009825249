// Shows why an answer may be wrong. Every part of the page that shows counts or
// readings passes its reply through one of these two.
import { h } from './dom.js';
import { words } from './format.js';

const STATUS = { role: 'status' };

// The titles of the notices that the user has unfolded, which a refresh must not fold again.
const unfolded = new Set();

function items(caveats) {
  // Two replies about the same data often carry the same caveat.
  const distinct = new Map(caveats.map(({ code, message }) => [message, code]));
  return h('ul', [...distinct].map(([message, code]) => h('li', h('b', `${words(code)}. `), message)));
}

// caveatNotice spells out the caveats of a screen's main answer.
export function caveatNotice(title, caveats) {
  return caveats.length > 0 && h('div.notice.warn', STATUS, h('strong', title), items(caveats));
}

// foldedCaveatNotice is for the other answers on a screen, which mostly have the
// same caveats. It names them in one line, and unfolds to their messages.
export function foldedCaveatNotice(title, caveats) {
  const ontoggle = ({ target }) => (target.open ? unfolded.add(title) : unfolded.delete(title));
  const names = caveats.map(({ code }) => words(code).toLowerCase()).join(', ');
  return caveats.length > 0 && h('div.notice.warn', STATUS,
    h('details', { open: unfolded.has(title), ontoggle }, h('summary', h('strong', `${title}: `), names), items(caveats)));
}
