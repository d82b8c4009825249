import { download } from './api.js';
import { number } from './format.js';

// h builds an element, as in h('p.muted', {title}, 'text'). Strings become text
// nodes, so nothing that users send can become markup.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(' ');
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
}

// present drops what a failed condition left in a list of children.
export const present = (children) => [children].flat(Infinity).filter(Boolean);

export const field = (label, control) => h('label', h('span', label), control);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const empty = (title, ...advice) => h('div.empty', h('strong', title), advice.length > 0 && h('p', advice));
export const heading = (title, ...beside) => h('div.heading', h('h2', title), beside);
export const figure = (label, value, note) => [h('span.label', label), h('strong', value), h('span.muted', note)];

export function select(id, options, onchange) {
  return h('select', { id, onchange: (event) => onchange(event.target.value) }, options.map(([value, text]) => new Option(text, value)));
}

// choose selects a value, even one that only a hand-written URL has.
export function choose(control, value, text = value) {
  if (![...control.options].some((option) => option.value === value)) control.add(new Option(text, value));
  control.value = value;
}

// fill gives a menu these options and keeps its choice. It leaves a menu that has them alone, since it may be open.
export function fill(control, options) {
  const { value } = control;
  const all = !value || options.some(([other]) => other === value) ? options : [...options, [value, value]];
  if (JSON.stringify(all) === JSON.stringify([...control.options].map((option) => [option.value, option.textContent]))) return;
  control.replaceChildren(...all.map(([other, text]) => new Option(text, other)));
  control.value = value;
}

// filterMenu is a labelled menu whose first option, all, turns the filter off. It is hidden while it has no other.
export function filterMenu(id, label, all, onchange) {
  const control = select(id, [['', all]], onchange);
  const element = Object.assign(field(label, control), { hidden: true });
  const andReveal = (change) => (...what) => {
    change(...what);
    element.hidden = control.options.length === 1;
  };
  return { element, choose: andReveal((...what) => choose(control, ...what)), fill: andReveal((options) => fill(control, [['', all], ...options])) };
}

// A column is {title, cell(row), kind, sorted}, where kind is its cells' class.
export function table(columns, rows) {
  const cell = (tag, column, ...children) => h(column.kind ? `${tag}.${column.kind}` : tag, ...children);
  const dataCell = (column, row) => {
    const element = cell('td', column, column.cell(row));
    // A table that has no room for its head shows this beside each cell.
    if (typeof column.title === 'string') element.dataset.title = column.title;
    return element;
  };
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map((column) => cell('th', column, { scope: 'col', ariaSort: column.sorted ?? null }, column.title)))),
    h('tbody', rows.map((row) => (row instanceof Node ? row : h('tr', columns.map((column) => dataCell(column, row))))))));
}

export function showTop(element) {
  if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
}

// pager turns to a page by calling turn(number), and scrolls up to its first row. An open list has more than total.
export function pager(id, page, size, total, turn, { open = false } = {}) {
  const last = Math.max(1, Math.ceil(total / size));
  if (page === 1 && last === 1) return null;
  const button = (text, to) => {
    const off = to < 1 || to > last;
    const onclick = ({ target }) => {
      if (off) return;
      turn(to);
      showTop(target.closest('.card'));
    };
    // Unlike a disabled button, this one keeps the keyboard's place.
    return h('button', { type: 'button', id: `${id}-${text.toLowerCase()}`, ariaDisabled: String(off), onclick }, text);
  };
  const range = page > last ? 'Past the last' : `${number((page - 1) * size + 1)}–${number(Math.min(page * size, total))}`;
  return h('div.pager', h('span.muted', open ? range : `${range} of ${number(total)}`), button('Previous', Math.min(page - 1, last)), button('Next', page + 1));
}

// openPager is for a list whose total the API does not give. Ask for one row more
// than a page's size, which tells whether a page follows, and pass how many came.
export const openPager = (id, page, size, rows, turn) => pager(id, page, size, (page - 1) * size + rows, turn, { open: rows > size });

// csvButton downloads what ask() returns at the click: a path, its parameters, and perhaps a name for the file.
export function csvButton(id, ask, text = 'Download CSV') {
  const fault = h('span.fault', { role: 'alert' });
  const button = h('button', { type: 'button', id }, text);
  button.onclick = async () => {
    if (button.ariaDisabled === 'true') return;
    Object.assign(button, { ariaDisabled: 'true', textContent: 'Downloading…' });
    fault.textContent = '';
    try {
      await download(...await ask());
    } catch (error) {
      fault.textContent = `Nothing was saved: ${error.message}`;
    }
    Object.assign(button, { ariaDisabled: 'false', textContent: text });
  };
  return h('span.download', fault, button);
}
