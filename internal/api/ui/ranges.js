// The period that the readings view is about: {from, to, today}. All three are dates in the app's zone, and to is included.
import { get, today } from './api.js';
import * as format from './format.js';

export const DEFAULT_RANGE = 'last-month';
export const RANGES = [
  ['last-month', 'Last month'], ['month', 'This month'], ['1', 'Today'], ['7', 'Last 7 days'], ['30', 'Last 30 days'],
  ['90', 'Last 90 days'], ['365', 'Last 365 days'], ['all', 'All time'], ['dates', 'Between dates'],
];

const day = (time) => time.slice(0, 10);
const isDate = (text) => /^(19|2\d)\d\d-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const wholeMonths = (from, months) => ({ from, to: format.shift(from, { months, days: -1 }) });
export const monthOf = (time) => wholeMonths(`${time.slice(0, 7)}-01`, 1);
const yearOf = (time) => wholeMonths(`${format.year(time)}-01-01`, 12);
const equal = (a, b) => a.from === b.from && a.to === b.to;
export const dayCount = ({ from, to }) => format.daysBetween(from, to) + 1;

// daysOf gives the dates of a row of consumption, whose end is excluded.
export const daysOf = (row) => ({ from: day(row.from), to: [day(row.from), format.shift(row.to, { days: -1 })].sort()[1] });

// between gives the parameters of the view for these dates.
export const between = ({ from, to }) => ({ range: 'dates', from, to, step: '', since: '', until: '', page: '', rows: '', groups: '' });

// periodOf reads the period from the view's parameters. An open start is the first reading of the series that match filter.
export async function periodOf(view, filter, signal) {
  const now = await today(signal);
  const { from, to = now } = dateRange(view, now);
  const period = { from: from ?? await firstDay(filter, to, signal), to, today: now };
  if (![period.from, to].every(isDate)) throw new Error('The period needs two dates after 1900. Choose them above.');
  return period;
}

function dateRange({ range = DEFAULT_RANGE, from, to }, now) {
  switch (range) {
    case 'dates': return { from, to };
    case 'all': return {};
    case 'month': return { from: monthOf(now).from };
    case 'last-month': return monthOf(format.shift(monthOf(now).from, { days: -1 }));
    default:
      if (!/^[1-9]\d{0,3}$/.test(range)) throw new Error('The address names an unknown range. Choose a period above.');
      return { from: format.shift(now, { days: 1 - range }) };
  }
}

// endedPart leaves out today and later days. With them every meter would be partial, though none lacks a reading.
export function endedPart(period) {
  const { from, to, today: now } = period;
  return from < now && to >= now ? { ...period, to: format.shift(now, { days: -1 }) } : period;
}

// lastMonthRead is the month of a last reading. One taken at the start of a month closes the month before.
export const lastMonthRead = (last) => monthOf(format.shift(last, { days: -1 }));

async function firstDay({ site, meter, address }, to, signal) {
  const filter = { site, meter, address };
  const { series } = await get('series', { ...filter, q: '', limit: 20 }, signal);
  // With no from, the time of a count over everything is that of its first reading.
  const replies = await Promise.all([...new Set(series.flatMap((one) => one.fields))].map((field) =>
    get('readings', { ...filter, field: field || undefined, step: 'all', agg: 'count', combine: 'sum' }, signal)));
  return [to, ...replies.flatMap((reply) => reply.series[0]?.points ?? []).map((point) => day(point.time))].sort()[0];
}

// periodName calls a period a month or a year only if it is all of one.
export function periodName(period) {
  const { from, to } = period;
  if (from === to) return format.longDate(from);
  if (equal(period, monthOf(from))) return format.fullMonth(from);
  return equal(period, yearOf(from)) ? format.year(from) : format.dates(from, to);
}

// neighbour is the period of the same length just before (-1) or after (1). A bill from the 15th to the 14th moves by a month.
export function neighbour(period, direction) {
  const { from, to } = period;
  const months = from.slice(8) <= '28' && [1, 2, 3, 6, 12].find((n) => equal(period, wholeMonths(from, n)));
  if (months) return wholeMonths(format.shift(from, { months: direction * months }), months);
  if (from === monthOf(to).from && to === period.today) return neighbour(monthOf(to), direction);
  const days = direction * dayCount(period);
  return { from: format.shift(from, { days }), to: format.shift(to, { days }) };
}

// wider gives the parameters of the next larger period around this one: its month, its year, and then all time.
export function wider(period) {
  const around = [monthOf, yearOf].map((of) => of(period.from)).find((other) => other.to >= period.to && !equal(other, period));
  return around ? between(around) : { ...between({}), range: 'all' };
}
