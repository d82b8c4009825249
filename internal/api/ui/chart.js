import { h } from './dom.js';
import { number } from './format.js';
import { barMarks, lineMarks } from './marks.js';

export const MAX_POINTS = 1500;

const HEIGHT = 170;
const AXIS_CHARACTER = 7.5; // pixels

// chart draws points, each {label, tick, value, unit, note, mark}, in equal columns. A value is exact text, or
// null for a gap. Doubles only decide where things are drawn. A mark, {tone, name}, sets a column apart.
// If there is an onzoom, it is called with the index of a column that is chosen.
export function chart(all, { id, title, width, bars, onzoom }) {
  const points = all.slice(-MAX_POINTS);
  const values = points.filter((p) => p.value !== null).map((p) => Number(p.value));
  const axis = scale(values, bars);
  const gutter = Math.ceil(AXIS_CHARACTER * Math.max(...axis.labels.map((label) => label.length))) + 10;
  const plotWidth = Math.max(width - gutter, 100);
  const levels = points.map((p) => (p.value === null ? null : axis.level(Number(p.value))));
  const asBars = bars && points.length * 3 <= plotWidth;

  const plot = h('div.plot', { id, tabIndex: 0, role: 'group', ariaLabel: `${title}. The arrow keys read each value.${onzoom ? ' Enter zooms in.' : ''}` },
    h('div.grid', { ariaHidden: 'true' }, axis.labels.map((label) => h('div', h('span', label)))),
    bands(points, plotWidth), asBars ? barMarks(levels, axis.level(0), points.map((p) => p.mark?.tone)) : lineMarks(levels), ticks(points, plotWidth));
  plot.classList.toggle('zooms', Boolean(onzoom));
  Object.assign(plot.style, { height: `${HEIGHT}px`, marginLeft: `${gutter}px` });
  addReadout(plot, points, onzoom && ((index) => onzoom(all.length - points.length + index)));
  return h('figure.chart', plot, onzoom && legend(points),
    points.length < all.length && h('figcaption.muted', `Only the last ${number(MAX_POINTS)} points are drawn. Choose a longer step or a shorter range.`));
}

// cardWidth is the room inside a card that is as wide as element.
export const cardWidth = (element) => element.clientWidth - 2 * Number.parseInt(getComputedStyle(element).getPropertyValue('--pad'), 10) - 2;

// scale chooses round limits, and labels them from the top down.
function scale(values, fromZero) {
  let least = fromZero || !values.length ? Math.min(...values, 0) : Math.min(...values);
  let most = Math.max(...values, fromZero ? 0 : least);
  if (most - least <= Math.abs(most) * 1e-12) {
    const room = Math.abs(most) / 10 || 1;
    most += room;
    if (!fromZero) least -= room;
  }
  const rough = Math.max((most - least) / 4, values.every(Number.isInteger) ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  // A line on the very edge would be cut in half.
  const bottom = fromZero ? Math.floor(least / step) : Math.ceil(least / step) - 1;
  const top = fromZero ? Math.ceil(most / step) : Math.floor(most / step) + 1;
  const size = Math.max(Math.abs(most), Math.abs(least));
  const notation = size >= 1e15 || size < 1e-4 ? 'scientific' : size >= 1e4 && step * 100 >= size ? 'compact' : 'standard';
  const { format } = new Intl.NumberFormat('en', { notation, maximumSignificantDigits: 14 });
  return {
    labels: Array.from({ length: top - bottom + 1 }, (_, i) => format((top - i) * step)),
    // Anything above the baseline stays visible.
    level: (value) => Math.max((value / step - bottom) / (top - bottom), value > 0 ? 0.006 : 0),
  };
}

function place(element, from, columns, points) {
  Object.assign(element.style, { left: `${(100 * from) / points.length}%`, width: `${(100 * columns) / points.length}%` });
  return element;
}

// bands shades each run of columns that have the same mark, or no data. It names as many as there is room for.
function bands(points, plotWidth) {
  const kind = ({ mark, value }) => mark?.name ?? (value === null ? 'No data' : '');
  const column = plotWidth / points.length;
  const shaded = [];
  let namedUntil = -Infinity;
  for (let from = 0, to = 0; from < points.length; from = to) {
    const [name, { mark }] = [kind(points[from]), points[from]];
    while (to < points.length && kind(points[to]) === name) to++;
    if (!name) continue;
    const [middle, reach] = [((from + to) / 2) * column, (AXIS_CHARACTER * name.length) / 2];
    const isNamed = mark ? middle - reach > namedUntil && middle + reach < plotWidth + 12 : (to - from) * column > 46;
    if (isNamed && mark) namedUntil = middle + reach;
    shaded.push(place(h(mark ? `div.marked.${mark.tone}` : 'div.gap', isNamed && h('span', name)), from, to - from, points));
  }
  return shaded;
}

function legend(points) {
  const tones = new Map(points.filter((p) => p.mark).map(({ mark }) => [mark.name, mark.tone]));
  return h('figcaption.legend', [...tones].map(([name, tone]) => h(`span.swatch.${tone}`, name)),
    points.some((p) => p.value === null) && h('span.swatch.none', 'No data'), h('span.hint', 'Choose a column to zoom in.'));
}

function ticks(points, plotWidth) {
  const column = plotWidth / points.length;
  const shown = [];
  let [lastX, lastText] = [-Infinity, undefined];
  points.forEach(({ tick }, i) => {
    const x = (i + 0.5) * column;
    const isNew = tick && tick !== lastText;
    lastText = tick;
    if (!isNew || x - lastX < 72 || x > plotWidth - 16) return;
    lastX = x;
    shown.push(place(h('div.tick', { ariaHidden: 'true' }, h('span', tick)), i, 1, points));
  });
  return shown;
}

// addReadout shows one point's exact value, for the pointer and the keyboard alike.
function addReadout(plot, points, onzoom) {
  const cursor = h('div.cursor', { hidden: true });
  const tip = h('div.tip', { ariaLive: 'polite' });
  plot.append(cursor, tip);
  let at = points.length - 1;

  const show = (index) => {
    at = Math.min(Math.max(index, 0), points.length - 1);
    const { label, value, unit, note } = points[at];
    tip.replaceChildren(h('span', label), h('strong', value === null ? 'No data' : [number(value), unit && ` ${unit}`]), note ? h('span', note) : '');
    place(cursor, at, 1, points).hidden = false;
    const beside = at < points.length / 2 ? cursor.offsetLeft + cursor.offsetWidth + 8 : cursor.offsetLeft - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(Math.min(beside, plot.clientWidth - tip.offsetWidth), 0)}px`;
  };
  const hide = () => {
    cursor.hidden = true;
    tip.replaceChildren();
  };
  const point = (event) => {
    const box = plot.getBoundingClientRect();
    show(Math.floor(((event.clientX - box.left) / box.width) * points.length));
  };
  // A finger cannot hover, so its first tap on a column reads it, and its second zooms.
  let tapped;
  const onclick = (event) => {
    point(event);
    if (onzoom && (event.pointerType !== 'touch' || tapped === at)) onzoom(at);
    tapped = at;
  };
  const onkeydown = (event) => {
    if (onzoom && event.key === 'Enter') return onzoom(at);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: points.length }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    show(to);
  };
  Object.assign(plot, { onpointermove: point, onpointerdown: point, onpointerleave: hide, onfocus: () => show(at), onblur: hide, onclick, onkeydown });
}
