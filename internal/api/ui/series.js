import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { cardWidth, chart } from './chart.js';
import { badge, csvButton, empty, figure, h, heading, pager, table } from './dom.js';
import * as format from './format.js';
import { byPeriod, bySlot } from './periods.js';
import { go, pageNumber } from './route.js';

const ROWS_PER_PAGE = 31;

export const AGGREGATES = {
  delta: 'Consumption (delta)', sum: 'Sum', avg: 'Average', min: 'Minimum', max: 'Maximum', count: 'Count', first: 'First', last: 'Last',
};

export const seriesName = ({ site, meter, address }) => [site, meter, address].filter(Boolean).join(' · ');

// seriesAnswer shows the figure, chart and table of a query that gives one series.
export async function seriesAnswer({ title, query, day, view, region, signal }) {
  const { step, agg, from, to } = query;
  const [reply, other] = await Promise.all([
    get('readings', query, signal),
    step ? step !== 'all' && get('readings', { ...query, step: 'all' }, signal) : get('readings/gaps', query, signal),
  ]);
  const notice = caveatNotice('Do not bill on these figures yet: they may be wrong or incomplete', [...reply.caveats, ...(other ? other.caveats : [])]);
  const span = from && to ? format.dates(from, to) : from ? `From ${format.date(from)}` : to ? `Until ${format.date(to)}` : 'All time';
  const top = heading(title, csvButton('series-csv', () => ['readings', query]));
  const points = reply.series[0]?.points ?? [];
  if (points.length === 0) {
    const advice = agg === 'delta' ? 'Consumption needs two readings. Try a longer range, or the step “Each reading”.' : 'Try a longer range, or another field.';
    return [notice, h('section.card', top, empty(`Nothing to show: ${span}`, advice))];
  }

  const entries = step ? byPeriod(points, step, query, day) : bySlot(points, other.series[0]?.gaps ?? []);
  const whole = step && (other || reply).series[0]?.points[0];
  const name = AGGREGATES[agg] ?? 'Readings';
  // A rise belongs to the period in which it ends, so one after a gap looks like a peak.
  const spansGap = (point, i) => point.first && i > 0 && !entries[i - 1].point && point.first.time.slice(0, 10) < point.time.slice(0, 10);
  const rows = entries.map((entry, i) => ({
    ...entry, notes: entry.point ? [...faults(entry.point), ...(spansGap(entry.point, i) ? ['Includes the gap before'] : [])] : [],
  }));
  const drawn = rows.map(({ label, tick, point, notes }) => ({ label, tick, value: point?.value ?? null, note: notes.join(', ') }));
  return [
    notice,
    h('section.card', top,
      h('div.headline', figure(name, format.number(whole ? whole.value : points.length), span)),
      whole && faults(whole).length > 0 && h('p.notice.warn',
        h('b', `${faults(whole).join(', ')}. `), 'What cannot be trusted is left out, so the true consumption may be higher. The table shows where.'),
      step !== 'all' && drawn.some((point) => point.value !== null)
        && chart(drawn, { id: 'readings', title: name, width: cardWidth(region.element), bars: ['delta', 'sum', 'count'].includes(agg) }),
      query.combine && h('p.footnote', 'Each period adds up the series that have data in it. Choose one series to see its own gaps.')),
    h('section.card', pointTable(rows, query, pageNumber(view.page))),
  ];
}

function faults({ resets = '0', skipped = '0' }) {
  return [resets !== '0' && format.count(resets, 'reset'), skipped !== '0' && format.count(skipped, 'faulty reading')].filter(Boolean);
}

// foldGaps makes one row of each run of entries with no data.
function foldGaps(entries) {
  const rows = [];
  for (const entry of entries) {
    if (!entry.point && rows.length > 0 && !rows.at(-1).point) rows.at(-1).until = entry.label;
    else rows.push({ ...entry });
  }
  return rows;
}

function pointTable(entries, { step, agg }, page) {
  const all = foldGaps(entries);
  const rows = all.slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE);
  const points = rows.map((row) => row.point).filter(Boolean);
  const named = (part) => [...new Set(points.flatMap((point) => Object.keys(point[part] ?? {})))];
  const own = (map, name) => (map && Object.hasOwn(map, name) ? map[name] : '');
  const bound = (title, end) => points.some((point) => point[end]) && {
    title, kind: 'number.wide', cell: ({ point }) => point[end] && h('span.muted', { title: format.instant(point[end].time) }, format.number(point[end].value)),
  };
  const columns = [
    { title: step ? 'Period' : 'Time', kind: 'period', cell: (row) => [row.label, row.notes.map((note) => badge('warn', note))] },
    { title: AGGREGATES[agg] ?? 'Value', kind: 'number', cell: ({ point }) => format.number(point.value ?? '') },
    bound('From reading', 'first'),
    bound('To reading', 'last'),
    step && { title: agg === 'delta' ? 'Intervals' : 'Readings', kind: 'number', cell: ({ point }) => h('span.muted', format.number(point.count)) },
    ...named('values').map((name) => ({ title: name, kind: 'number', cell: ({ point }) => format.number(own(point.values, name)) })),
    ...named('attributes').map((name) => ({ title: name, cell: ({ point }) => own(point.attributes, name) })),
  ].filter(Boolean);
  const gapRow = ({ label, until = label }) => h('tr.missing',
    h('td', { colSpan: columns.length }, h('b', 'No data: '), until === label ? label : `${label} to ${until}`));
  return [
    table(columns, rows.map((row) => (row.point ? row : gapRow(row)))),
    pager('points', page, ROWS_PER_PAGE, all.length, (to) => go({ page: to })),
  ];
}
