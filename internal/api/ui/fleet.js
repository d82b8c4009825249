// All meters in one period: whether the billing run can go ahead.
import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { BILLING_CAVEATS, meterColumn, moreLinks, screen, unfinishedNotice } from './consumption.js';
import { badge, csvButton, empty, figure, h, heading, table } from './dom.js';
import { firstSteps } from './first-steps.js';
import * as format from './format.js';
import { fleetQuestion, sharedType } from './kinds.js';
import { between, lastMonthRead, monthOf, periodName } from './ranges.js';
import { amend, href } from './route.js';
import { NEED_ATTENTION, statusBadge, statusColumn, statusCounts, STATUSES, usedColumn } from './statuses.js';

const ROWS_PER_PAGE = 10;
const SAMPLED_SERIES = 100;

// Each list has a tile, and the parameter show chooses one.
const LISTS = {
  '': { statuses: NEED_ATTENTION, title: 'Meters that need attention', none: 'No meter needs attention' },
  estimated: { statuses: ['estimated'], title: 'Estimated meters', none: 'No figure is an estimate' },
  complete: { statuses: ['complete'], title: 'Complete meters', none: 'No meter was measured from start to end' },
  all: { statuses: Object.keys(STATUSES), title: 'All meters', none: 'No meter matches' },
};

const labelName = (parameter) => parameter.slice('label.'.length);

export async function fleetBill({ view, filter, chosen, period, query, settings, signal }) {
  const show = Object.hasOwn(LISTS, view.show) ? view.show : '';
  const [totals, list] = await Promise.all([
    get('consumption', { ...query, group_by: 'all' }, signal),
    get('consumption', { ...query, status: LISTS[show].statuses, after: view.rows, limit: ROWS_PER_PAGE }, signal),
  ]);
  const labels = Object.entries(filter).map(([name, value]) => `${labelName(name)} ${value}`).join(' and ');
  if (totals.rows.length + list.rows.length + labels.length === 0) {
    return [caveatNotice('Meters may be missing', totals.caveats), await firstSteps('readings', 'No reading has been stored yet', sample(period), signal)];
  }
  const counts = Object.fromEntries(Object.keys(STATUSES).map((status) => [status, format.sum(totals.rows.map((row) => row.series[status] ?? 0))]));
  // The tiles count the series of a group, which leaves out a meter before its first reading. The list has a row for it.
  const mayBeUncounted = list.rows.some((row) => row.status === 'missing' || row.notes.includes('out_of_service'));
  const isUntyped = settings.types.length === 0;
  const hasNoFigure = totals.rows.every((row) => row.value === null);
  const some = (isUntyped || hasNoFigure) && await get('series', { ...filter, q: '', limit: SAMPLED_SERIES }, signal);
  // The last of all readings is known only if the sample holds every series.
  const last = some && !some.next && some.series.map((one) => one.last).sort().at(-1);
  const lastMonth = last && lastMonthRead(last);
  // Old data opens on its last month. The list of silent meters still shows that nothing has come since.
  if (lastMonth && !view.range && lastMonth.to < period.from) return amend(between(lastMonth));
  return [
    h('div.heading.subject',
      h('div', h('h2', periodName(period)), h('p.muted', labels ? [`Meters with ${labels}. `, h('a', { id: 'all-labels', href: screen({}) }, 'Show all meters')] : 'All meters')),
      csvButton('billing-csv', () => ['consumption', { ...query, tariff: view.tariff }], 'Download the billing run')),
    caveatNotice(BILLING_CAVEATS, totals.caveats), unfinishedNotice(chosen),
    lastMonth && lastMonth.to < period.from && h('p.notice.info', h('strong', `The last reading is from ${format.date(last)}. `),
      h('a', { id: 'last-month-read', href: href(between(lastMonth)) }, `Show ${periodName(lastMonth)}`)),
    isUntyped && fleetQuestion(some.series, sharedType(view, settings)),
    tiles(counts, show, show === '' && list.rows.length > 0),
    h('section.card.bill.listed', heading(LISTS[show].title),
      list.rows.length === 0 ? empty(LISTS[show].none) : table([meterColumn('listed'), usedColumn, statusColumn()], list.rows),
      mayBeUncounted && h('p.muted.uncounted', 'The counts above leave out the time when a meter was not in service, and meters that began to report only after this period.'),
      moreLinks('rows', view, list.next)),
  ];
}

// The view opens on last month, whose use takes a reading at each of its ends.
function sample({ today }) {
  const end = monthOf(today).from;
  return [{ meter: 'my-first-meter', time: format.shift(end, { months: -1 }), value: 100 }, { meter: 'my-first-meter', time: end, value: 112.5 }];
}

function tiles(counts, shown, listsProblems) {
  const total = (show) => format.sum(LISTS[show].statuses.map((status) => counts[status]));
  const tile = (show, label, note) => h('a.tile', { id: `tile-${show || 'attention'}`, href: href({ show, rows: '' }), ariaCurrent: show === shown ? 'true' : null },
    figure(label, format.number(total(show)), note));
  return h('div.tiles.four',
    tile('', badge(total('') === '0' ? 'plain' : 'bad', 'Need attention'), statusCounts(counts, NEED_ATTENTION) || (listsProblems ? 'See the list below' : 'Nothing holds up the billing run')),
    tile('estimated', statusBadge({ status: 'estimated' }), 'Partly shared out by time'),
    tile('complete', statusBadge({ status: 'complete' }), 'Measured from start to end'),
    tile('all', 'All', 'In service in this period'));
}
