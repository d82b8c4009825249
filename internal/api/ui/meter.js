// One meter: its use over the period, in a chart that zooms, or the readings themselves.
import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { cardWidth, chart, MAX_POINTS } from './chart.js';
import { meterName, picked } from './consumption.js';
import { choose, csvButton, empty, field, h, heading, pager, select, table } from './dom.js';
import * as format from './format.js';
import { assumedType, meterQuestion, sharedType } from './kinds.js';
import { between, dayCount, daysOf, lastMonthRead, periodName, wider } from './ranges.js';
import { go, href, pageNumber } from './route.js';
import { readingList } from './series.js';
import { amount, statusBadge, statusColumn, STATUSES, statusWords, usedColumn } from './statuses.js';

const ROWS_PER_PAGE = 31;
const DAY = 86_400;
const SECONDS = { s: 1, m: 60, h: 3600, d: DAY, mo: 28 * DAY };
// A day of a meter that reports more often than this has too many readings for one chart.
const BRIEF_SECONDS = 300;

// A step is chosen by itself if it gives at most so many columns.
const STEPS = [
  { step: '15m', name: '15 minutes', seconds: 900, columns: 100 },
  { step: 'hour', name: 'Hour', seconds: 3600, columns: 100 },
  { step: 'day', name: 'Day', seconds: DAY, columns: 100 },
  { step: 'week', name: 'Week', seconds: 7 * DAY, columns: 0 },
  { step: 'month', name: 'Month', seconds: 28 * DAY, columns: 40 },
  { step: 'year', name: 'Year', seconds: 365 * DAY, columns: Infinity },
];

const seconds = (every) => [...every.matchAll(/(\d+)(mo|[smhd])/g)].reduce((sum, [, n, unit]) => sum + n * SECONDS[unit], 0);

export async function meterPanel({ view, filter, chosen, period, settings, element, signal }) {
  const { series: [series] } = await get('series', { ...(view.pick ? picked(view.pick) : filter), q: '', limit: 1 }, signal);
  if (!series) return view.pick && h('section.card', empty('This site has no such meter', 'Choose one above.'));
  const shared = sharedType(view, settings);
  const assumed = shared ?? (series.kind ? undefined : assumedType(view, series.suggested, settings));
  const { site, meter, address } = series;
  const query = { site, meter, address, from: period.from, to: period.to };
  const { rows, caveats } = await get('consumption', { ...query, ...assumed }, signal);
  const whole = rows.find((row) => row.field === (view.field ?? '')) ?? rows[0];
  const showsReadings = view.tab === 'readings';
  const shown = { view, series, period, width: cardWidth(element), signal };

  const tab = (id, text, name) => h('a', { id, href: href({ tab: name, step: '', agg: '', since: '', until: '', page: '' }), ariaCurrent: showsReadings === Boolean(name) ? 'page' : null }, text);
  const zoomOut = view.range !== 'all' && h('a.button', { id: 'zoom-out', href: href(view.since ? between(chosen) : { ...wider(chosen), tab: '', agg: '' }) }, 'Zoom out');
  const content = showsReadings ? await readingList({ ...query, to: chosen.to, field: view.field ?? whole?.field }, zoomOut, { ...shown, period: chosen }) : [
    !series.kind && !shared && meterQuestion(series, assumed),
    whole && whole.status !== 'untyped' && await useOverTime({ ...query, ...assumed, field: rows.length > 1 ? whole.field || 'value' : undefined }, whole, zoomOut, shown),
  ];
  return h('section.card.meter-panel',
    heading(`Meter ${meterName({ ...series, field: showsReadings ? view.field ?? whole?.field : whole?.field })}`,
      h('span.muted', series.last ? `Last reading: ${format.instant(series.last)}` : 'It has never reported')),
    h('nav.tabs', { ariaLabel: 'Meter' }, tab('tab-use', 'Use', ''), tab('tab-readings', 'Readings', 'readings')),
    !showsReadings && foldedCaveatNotice('Caveats of this meter', caveats), content);
}

// stepsFor leaves out steps that are shorter than the meter's interval, since all their figures would be estimates.
function stepsFor(period, every) {
  return STEPS.map((one) => ({ ...one, count: (dayCount(period) * DAY) / one.seconds }))
    .filter((one) => one.step === 'year' || (one.seconds >= every && one.count <= MAX_POINTS));
}

async function useOverTime(query, whole, zoomOut, { view, series, period, width, signal }) {
  const every = seconds(query.every ?? series.every);
  const steps = stepsFor(period, every);
  const step = steps.find((one) => one.step === view.step) ?? steps.find((one) => one.count <= one.columns);
  const request = ['consumption', { ...query, step: step.step }];
  // Time that has not come yet is no gap.
  const rows = (await get(...request, signal)).rows.filter((row) => Date.parse(row.from) <= Date.now());
  const label = (row) => (step.seconds < DAY ? format.instant(row.from) : periodName(daysOf(row)));

  // A column opens its own period, until nothing finer than it is left but the readings.
  function zoom(row) {
    const days = daysOf(row);
    if (step.seconds < DAY) return { ...between(days), tab: 'readings', ...(every < BRIEF_SECONDS && { since: row.from, until: row.to }) };
    const isFinest = step.seconds <= every || dayCount(days) === dayCount(period);
    return isFinest ? { tab: 'readings', step: '', page: '' } : between(days);
  }

  const menu = select('step', steps.map((one) => [one.step, one.name]), (value) => go({ step: value, page: '' }));
  choose(menu, step.step);
  const points = rows.map((row) => ({
    label: label(row), tick: tick(row, step, period), value: row.value, unit: row.unit, mark: mark(row), note: row.status !== 'complete' && statusWords(row),
  }));
  const page = pageNumber(view.page);
  const periodColumn = { title: 'Period', kind: 'meter', cell: (row) => h('a', { id: `period-${row.from}`, href: href(zoom(row)) }, label(row)) };
  return [
    h('div.lead',
      h('div.headline', h('span.label', periodName(period)), h('strong', amount(whole)), h('span', statusBadge(whole), ' ', statusWords(whole))),
      h('div.controls', field('Per', menu), zoomOut, csvButton('meter-csv', () => request))),
    whole.status === 'missing' ? lastReadingLink(series) : rows.length > 0 && [
      chart(points, { id: 'use', title: 'Use', width, bars: true, onzoom: (index) => go(zoom(rows[index])) }),
      h('div.bill.periods',
        table([periodColumn, usedColumn, statusColumn((row) => row.notes.length > 0 && statusWords(row))], rows.slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE)),
        pager('periods', page, ROWS_PER_PAGE, rows.length, (to) => go({ page: to }))),
    ],
  ];
}

function lastReadingLink({ last }) {
  const month = last && lastMonthRead(last);
  return month && h('p', h('a', { id: 'last-month-read', href: href(between(month)) }, `Show ${periodName(month)}, its last month with readings`));
}

function tick({ from }, { step, seconds: length }, period) {
  if (length < DAY && period.from === period.to) return `${from.slice(11, 13)}:00`;
  return ({ year: format.year, month: format.month }[step] ?? format.shortDate)(from);
}

// mark says how the chart sets a column apart. A missing one needs no mark, unless a reset is the reason.
function mark({ status, notes }) {
  const event = ['reset', 'jump', 'repeat'].find((note) => notes.includes(note));
  if (event) return { tone: 'bad', name: format.words(event) };
  return ['doubtful', 'partial', 'estimated'].includes(status) ? STATUSES[status] : undefined;
}
