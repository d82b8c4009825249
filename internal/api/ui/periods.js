// Lays a series' points out in time, with an entry for each period or slot that
// has no data. An entry is {label, tick, point}, and a gap's has no point.
import { MAX_POINTS } from './chart.js';
import * as format from './format.js';

const HOUR_MS = 3_600_000;

const CALENDAR = {
  day: { length: { days: 1 }, start: (date) => date, label: format.longDate, tick: format.shortDate },
  week: {
    length: { days: 7 }, start: (date) => format.shift(date, { days: -((format.weekday(date) + 6) % 7) }),
    label: (date) => `Week of ${format.date(date)}`, tick: format.shortDate,
  },
  month: { length: { months: 1 }, start: (date) => `${date.slice(0, 7)}-01`, label: format.month, tick: format.month },
  year: { length: { months: 12 }, start: (date) => `${format.year(date)}-01-01`, label: format.year, tick: format.year },
};

export function byPeriod(points, step, { from, to, today }) {
  if (step === 'all') return points.map((point) => ({ label: 'Whole period', point }));
  if (step === 'hour') return byHour(points);
  const { length, start, label, tick } = CALENDAR[step];
  const byDate = new Map(points.map((point) => [point.time.slice(0, 10), point]));
  const last = points.at(-1).time.slice(0, 10);
  // Days that have not come yet are no gap.
  const end = [to, today].sort()[0];
  const entries = [];
  for (let date = start(from); date <= end || date <= last; date = format.shift(date, length)) {
    // A part of a month must not pass for the whole of it.
    const periodEnd = format.shift(format.shift(date, length), { days: -1 });
    const isCut = date < from || periodEnd > to;
    entries.push({ label: isCut ? format.dates([date, from].sort()[1], [periodEnd, to].sort()[0]) : label(date), tick: tick(date), point: byDate.get(date) });
  }
  return entries;
}

const gap = (label, slots) => Array(Math.min(Math.max(slots, 0), MAX_POINTS)).fill({ label });

function atInstants(points) {
  const oneDay = points[0].time.slice(0, 10) === points.at(-1).time.slice(0, 10);
  const tick = format.year(points[0].time) === format.year(points.at(-1).time) ? format.shortDate : format.month;
  return points.map((point) => ({ label: format.instant(point.time), tick: oneDay ? point.time.slice(11, 16) : tick(point.time), point }));
}

function byHour(points) {
  return atInstants(points).flatMap((entry, i, entries) => {
    const next = entries[i + 1];
    const hours = next ? Math.round((Date.parse(next.point.time) - Date.parse(entry.point.time)) / HOUR_MS) : 1;
    return [entry, ...gap(`After ${entry.label}`, hours - 1)];
  });
}

// elapsed leaves out the slots that have not ended yet, which are no gap.
function elapsed({ from, to, slots }) {
  const share = (Date.now() - Date.parse(from)) / (Date.parse(to) - Date.parse(from));
  if (share < 1) return gap(`Since ${format.instant(from)}`, Math.floor(slots * share));
  return gap(`${format.instant(from)} to ${format.instant(to)}`, Number(slots));
}

// bySlot lays out plain readings, with the gaps that the API found among them.
export function bySlot(points, gaps) {
  const runs = [
    ...atInstants(points).map((entry) => [Date.parse(entry.point.time), [entry]]),
    ...gaps.map((run) => [Date.parse(run.from), elapsed(run)]),
  ];
  return runs.sort(([a], [b]) => a - b).flatMap(([, entries]) => entries);
}
