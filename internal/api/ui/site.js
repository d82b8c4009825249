// One site's bill: what each of its meters used in the period.
import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { BILLING_CAVEATS, consumption, identity, labelList, meterName, moreLinks, NO_KIND, unfinishedNotice } from './consumption.js';
import { csvButton, empty, h, heading, table } from './dom.js';
import { assumptionNotice } from './kinds.js';
import { periodName } from './ranges.js';
import { href } from './route.js';
import { NEED_ATTENTION, statusColumn, statusCounts, statusWords, usedColumn } from './statuses.js';

const METERS_PER_PAGE = 20;
const DESCRIBED_METERS = 200;

export async function siteBill({ view, filter, chosen, period, query, signal }) {
  const [{ series }, { rows, next, caveats }, groups] = await Promise.all([
    get('series', { ...filter, q: '', limit: DESCRIBED_METERS }, signal),
    consumption({ ...query, after: view.rows, limit: METERS_PER_PAGE }, view.tariff, signal),
    // Two addresses under one name may be two customers, so they are never added.
    consumption({ ...query, group_by: 'address', limit: METERS_PER_PAGE }, view.tariff, signal),
  ]);
  const notice = caveatNotice(BILLING_CAVEATS, caveats);
  if (series.length === 0) return [notice, h('section.card', empty('No site has exactly this name', 'Search above for any part of it.'))];

  const addresses = [...new Set(series.map((one) => one.address))];
  const shared = labelList(series[0].labels).filter((label) => series.every((one) => labelList(one.labels).includes(label)));
  const pick = view.pick ?? identity(series[0]);
  const ofPick = rows.filter((row) => identity(row) === pick);
  const shown = ofPick.find((row) => row.field === (view.field ?? '')) ?? ofPick[0];
  const types = new Map(series.map((one) => [identity(one), one.type]));
  const name = (row) => [
    row.series ? h('b', `Total in ${row.unit}`) : meterLink(row, row === shown, view),
    h('div.muted', [!row.series && types.get(identity(row)), addresses.length > 1 && row.address].filter(Boolean).join(' · ')),
  ];
  // Numbers with no unit may measure different things.
  const totals = groups.rows.filter((row) => row.unit && Object.values(row.series).reduce((n, more) => n + Number(more), 0) > 1);
  const words = (row) => (row.series ? `Its meters: ${statusCounts(row.series, [...NEED_ATTENTION, 'estimated', 'complete'])}.` : statusWords(row));
  return [
    h('div.subject', h('h2', filter.site || meterName(series[0])), h('p.muted', [addresses.length === 1 && addresses[0], ...shared].filter(Boolean).join(' · '))),
    notice, unfinishedNotice(chosen), assumptionNotice(query),
    h('section.card.bill',
      heading(periodName(period), csvButton('site-csv', () => ['consumption', { ...query, tariff: view.tariff }])),
      table([{ title: 'Meter', kind: 'meter', cell: name }, usedColumn, statusColumn(words)], [...rows, ...totals]),
      moreLinks('rows', view, next)),
  ];
}

function meterLink(row, isShown, { alike }) {
  // What was said about one meter's kind does not hold for another.
  const changes = { pick: identity(row), field: row.field, page: '', step: '', ...(!alike && NO_KIND) };
  const onclick = () => document.querySelector('.readings .lower').scrollIntoView({ block: 'nearest', behavior: 'smooth' });
  return h('a', { id: `meter-${encodeURIComponent(identity(row) + row.field)}`, href: href(changes), ariaCurrent: isShown ? 'true' : null, onclick }, meterName(row));
}
