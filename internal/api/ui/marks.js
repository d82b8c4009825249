// Draws a chart's bars or its line. The picture holds no text, and each point is
// one unit wide, so it can stretch with the axes that lie behind it.

const FULL_HEIGHT = 1000;
const BAR_WIDTH = 0.72; // of a column
const DOTTED_POINTS = 60; // up to so many points, a line has a dot at each

function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// A level goes from 0 at the bottom to 1 at the top, and is null for a gap.
const height = (level) => Math.round(FULL_HEIGHT * (1 - level));
const spotsOf = (levels) => levels.map((level, i) => level !== null && { x: i + 0.5, y: height(level) });
const picture = (spots, paths) => svg('svg', { viewBox: `0 0 ${spots.length} ${FULL_HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': true }, ...paths);

function path(kind, spots, step) {
  return svg('path', { class: kind, d: spots.map((spot, i) => (spot ? step(spot, i) : '')).join('') });
}

// barMarks draws each bar up or down from the level of zero, in its tone if it has one.
export function barMarks(levels, zero, tones) {
  const spots = spotsOf(levels);
  // No bar is wider than an eighth of the chart, however few there are.
  const width = Math.min(BAR_WIDTH, spots.length / 8);
  const bar = ({ x, y }) => `M${(x - width / 2).toFixed(3)} ${y}h${width}V${height(zero)}h${-width}Z`;
  return picture(spots, [...new Set(tones)].map((tone) => path(`bars ${tone ?? ''}`, spots.map((spot, i) => tones[i] === tone && spot), bar)));
}

export function lineMarks(levels) {
  const spots = spotsOf(levels);
  return picture(spots, [line(spots), dots(spots)]);
}

function line(spots) {
  return path('line', spots, ({ x, y }, i) => `${spots[i - 1] ? 'L' : 'M'}${x} ${y}`);
}

// A dot is a stroke of no length, which stays round when the picture stretches.
// A point between two gaps always gets one, since no line shows it.
function dots(spots) {
  const isDotted = (i) => spots.length <= DOTTED_POINTS || !(spots[i - 1] || spots[i + 1]);
  return path('dots', spots, ({ x, y }, i) => (isDotted(i) ? `M${x} ${y}h0` : ''));
}
