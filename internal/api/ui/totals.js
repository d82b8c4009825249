// Where the fleet's use was in a period, and which meters have gone silent.
import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { consumption, meterColumn, moreLinks } from './consumption.js';
import { choose, h, heading, select, table } from './dom.js';
import * as format from './format.js';
import { go, href } from './route.js';
import { statusBadge, usedColumn } from './statuses.js';

const ROWS_PER_PAGE = 10;
const LARGEST_PER_UNIT = 5;
const SILENT_DAYS = 3;

export async function fleetTotals({ view, filter, period, query, settings, signal }) {
  // The label with the fewest values gives the shortest overview.
  const labels = settings.labels.filter(({ name }) => !Object.hasOwn(filter, `label.${name}`)).sort((a, b) => a.count - b.count).map(({ name }) => name);
  const by = labels.includes(view.by) ? view.by : labels[0];
  const [totals, groups, silent] = await Promise.all([
    consumption({ ...query, group_by: 'all' }, view.tariff, signal),
    by && consumption({ ...query, group_by: `label.${by}`, after: view.groups, limit: ROWS_PER_PAGE }, view.tariff, signal),
    get('readings/latest', { ...filter, older_than: `${SILENT_DAYS}d`, after: view.silent, limit: ROWS_PER_PAGE }, signal),
  ]);
  const measured = totals.rows.filter((row) => row.value !== null);
  const largest = await Promise.all(measured.map(({ unit }) => get('consumption', { ...query, unit, top: LARGEST_PER_UNIT }, signal)));
  const status = { title: 'Status', kind: 'state', cell: statusBadge };
  // Numbers with no unit may measure different things, so they are not added up.
  const sums = [...groups?.rows ?? [], ...measured].filter((row) => row.unit);
  return [
    measured.length > 0 && h('div.halves',
      sums.length > 0 && h('section.card.totals', heading('Totals', by && labelMenu(labels, by)), foldedCaveatNotice('Totals may be wrong', totals.caveats),
        table([groupColumn(by), usedColumn, status], sums), moreLinks('groups', view, groups?.next)),
      h('section.card.largest', heading('Largest consumers'),
        table([meterColumn('largest'), usedColumn, status], largest.flatMap(({ rows }) => rows).filter((row) => row.value !== null)))),
    (silent.series.length > 0 || view.silent) && silentMeters(silent, view, period),
  ];
}

function labelMenu(labels, by) {
  const menu = select('by', labels.map((name) => [name, `By ${name}`]), (name) => go({ by: name, groups: '' }));
  choose(menu, by);
  return Object.assign(menu, { ariaLabel: 'The label to add up by' });
}

function groupColumn(by) {
  const cell = ({ labels, unit }) => {
    const value = labels?.[by];
    if (value === undefined) return h('b', 'All meters');
    const link = href({ [`label.${by}`]: value, by: '', groups: '', rows: '', silent: '' });
    return value ? h('a', { id: `group-${encodeURIComponent(value + unit)}`, href: link, onclick: () => scrollTo(0, 0) }, value) : h('span.muted', `No ${by}`);
  };
  return { title: by ? format.capital(by) : 'Meters', kind: 'meter', cell };
}

function silentMeters({ series, next, caveats }, view, { today }) {
  const lastReading = ({ points: [point] }) => (point ? format.dateAndAge(point.time, today) : 'It has never reported');
  return h('section.card.silent', heading('Silent meters', h('span.muted', `Overdue now, with no reading for over ${SILENT_DAYS} days`)),
    foldedCaveatNotice('These meters may have reported', caveats),
    table([meterColumn('silent'), { title: 'Last reading', kind: 'time', cell: lastReading }], series), moreLinks('silent', view, next));
}
