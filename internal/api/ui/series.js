// A series' readings as they were sent, one by one or summarised per period. They need no type.
import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { chart } from './chart.js';
import { choose, csvButton, empty, field, figure, h, pager, select, table } from './dom.js';
import * as format from './format.js';
import { byPeriod, bySlot } from './periods.js';
import { between, periodName } from './ranges.js';
import { go, pageNumber } from './route.js';

const ROWS_PER_PAGE = 31;
const AGGREGATES = { '': 'Each reading', avg: 'Average', min: 'Minimum', max: 'Maximum', sum: 'Sum', count: 'Count', first: 'First', last: 'Last' };
const STEPS = { hour: 'Hour', day: 'Day', week: 'Week', month: 'Month', year: 'Year', all: 'Whole period' };

export async function readingList(selection, zoomOut, { view, series, period, width, signal }) {
  const { agg } = view;
  const step = agg && (view.step ?? 'day');
  const query = { ...selection, field: selection.field || undefined, ...(view.since && { from: view.since, to: view.until }), agg, step };
  const [reply, other] = await Promise.all([
    get('readings', query, signal),
    step ? get('readings', { ...query, step: 'all' }, signal) : get('readings/gaps', { ...query, every: series.suggested?.every || undefined }, signal),
  ]);
  const points = reply.series[0]?.points ?? [];
  const menu = (name, label, options, value) => {
    const control = select(name, options, (chosen) => go({ [name]: chosen, page: '' }));
    choose(control, value);
    return field(label, control);
  };
  const span = view.since ? `${format.instant(view.since)} to ${format.instant(view.until)}` : periodName(period);
  const whole = step ? other.series[0]?.points[0]?.value : points.length;
  const top = [
    foldedCaveatNotice('Readings may be missing', reply.caveats),
    h('div.lead', h('div.headline', figure(span, format.number(whole ?? '–'), `${step ? AGGREGATES[agg] : 'Number'} of the readings, as they were sent`)),
      h('div.controls',
        series.fields.length > 1 && menu('field', 'Field', series.fields.map((name) => [name, name || 'value']), query.field ?? ''),
        menu('agg', 'Show', Object.entries(AGGREGATES), agg ?? ''), step && menu('step', 'Per', Object.entries(STEPS), step),
        zoomOut, csvButton('readings-csv', () => ['readings', query, fileName(query)]))),
  ];
  if (points.length === 0) return [top, empty('No reading in this period')];

  const entries = step ? byPeriod(points, step, period) : bySlot(points, other.series[0]?.gaps ?? []);
  const drawn = entries.map(({ label, tick, point }) => ({ label, tick, value: point?.value ?? null }));
  const zoom = (index) => {
    const day = entries[index].point?.time.slice(0, 10);
    if (day) go({ ...between({ from: day, to: day }), agg: '' });
  };
  // Zooming shows one day, which is worth it only where a day has several readings.
  const onzoom = (step ? ['hour', 'day'].includes(step) : period.from !== period.to && points.length > 2 * ROWS_PER_PAGE) && zoom;
  return [
    top,
    step !== 'all' && drawn.some((point) => point.value !== null) && chart(drawn, { id: 'readings', title: 'Readings', width, bars: ['sum', 'count'].includes(agg), onzoom }),
    pointTable(entries, query, pageNumber(view.page)),
  ];
}

const fileName = ({ site, meter, field: name, from, to, agg, step }) => ['readings', site, meter, name, from, to, agg && `${agg}-by-${step}`].filter(Boolean).join('_');

// foldGaps makes one row of each run of entries with no data.
function foldGaps(entries) {
  const rows = [];
  for (const entry of entries) {
    if (!entry.point && rows.length > 0 && !rows.at(-1).point) rows.at(-1).until = entry.label;
    else rows.push({ ...entry });
  }
  return rows;
}

function pointTable(entries, { step, agg, field: name }, page) {
  const all = foldGaps(entries);
  const rows = all.slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE);
  const points = rows.map((row) => row.point).filter(Boolean);
  const named = (part) => [...new Set(points.flatMap((point) => Object.keys(point[part] ?? {})))];
  const own = (map, key) => (map && Object.hasOwn(map, key) ? map[key] : '');
  const columns = [
    { title: step ? 'Period' : 'Time', kind: 'period', cell: (row) => row.label },
    { title: step ? AGGREGATES[agg] : name ?? 'Value', kind: 'number', cell: ({ point }) => format.number(point.value ?? '') },
    step && { title: 'Readings', kind: 'number', cell: ({ point }) => h('span.muted', format.number(point.count)) },
    ...named('values').filter((key) => key !== name).map((key) => ({ title: key, kind: 'number', cell: ({ point }) => format.number(own(point.values, key)) })),
    ...named('attributes').map((key) => ({ title: key, cell: ({ point }) => own(point.attributes, key) })),
  ].filter(Boolean);
  const gapRow = ({ label, until = label }) => h('tr.missing',
    h('td', { colSpan: columns.length }, h('b', 'No data: '), until === label ? label : `${label} to ${until}`));
  return h('div.periods',
    table(columns, rows.map((row) => (row.point ? row : gapRow(row)))),
    pager('points', page, ROWS_PER_PAGE, all.length, (to) => go({ page: to })));
}
