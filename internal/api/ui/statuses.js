// Says in words how far a figure of consumption can be trusted.
import { badge, h } from './dom.js';
import * as format from './format.js';

export const STATUSES = {
  untyped: { tone: 'plain', name: 'No type' },
  missing: { tone: 'bad', name: 'Missing' },
  doubtful: { tone: 'bad', name: 'Doubtful' },
  partial: { tone: 'warn', name: 'Partial' },
  estimated: { tone: 'info', name: 'Estimated' },
  complete: { tone: 'good', name: 'Complete' },
};

export const NEED_ATTENTION = ['doubtful', 'partial', 'missing', 'untyped'];

// The note gap has no sentence here, because the coverage says more.
const NOTES = {
  reset: 'The reading fell, as when a meter is replaced, or rose faster than its type allows. The use across that step is left out.',
  jump: 'The reading jumped far more than it usually does. The jump is counted.',
  repeat: 'An interval has two readings. Both are counted.',
  displaced: 'A reading was lost to another in its slot.',
  prorated: 'No reading falls on its start or end, so the use there is shared out by time.',
  skipped: 'A faulty reading was skipped.',
  wrap: 'The register rolled over, which is allowed for.',
  restart: 'The counter started again from 0. Any use between its last reading and that restart is not known.',
  out_of_service: 'Some or all of the period lies outside the meter’s dates in service.',
  gap: '',
};

export const statusBadge = ({ status }) => badge(STATUSES[status].tone, STATUSES[status].name);

export function statusWords({ status, coverage, notes }) {
  if (status === 'untyped') return 'Nothing says yet what its numbers mean.';
  const share = Math.round(Number(coverage) * 10_000) / 100;
  const cover = status === 'missing' ? 'No readings cover this period.' : share < 100 && `The figure covers only ${share}% of the period.`;
  const said = notes.map((note) => NOTES[note] ?? `It has the caveat “${format.words(note).toLowerCase()}”.`);
  return [...said, cover].filter(Boolean).join(' ') || (status === 'complete' ? 'Measured from start to end.' : '');
}

// statusCounts describes a grouped row by its meters, as in "1 doubtful, 2 partial".
export const statusCounts = (counts, statuses) => statuses.filter((status) => Number(counts[status]) > 0)
  .map((status) => `${format.number(counts[status])} ${status === 'untyped' ? 'with no type' : status}`).join(', ');

// amount shows the API's digits as they are.
export const amount = ({ value, unit }) => (value === null ? h('span.muted', '–') : [h('b', format.number(value)), unit && h('span.unit', ` ${unit}`)]);

// The columns that every table of consumption has. A row may have bands, which are rows too.
export const usedColumn = {
  title: 'Used', kind: 'number.used',
  cell: (row) => [h('div', amount(row)), row.value !== null && row.bands?.map((band) => h('div.band', `${band.band} `, amount(band), band.status !== row.status && statusBadge(band)))],
};
export const statusColumn = (words = statusWords) => ({ title: 'Status', kind: 'status', cell: (row) => h('div', statusBadge(row), h('span.muted', words(row))) });
