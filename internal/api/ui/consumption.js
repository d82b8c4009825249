// What the fleet's, a site's and a meter's screens share: asking for consumption, naming meters and linking to them.
import { get } from './api.js';
import { h, showTop } from './dom.js';
import { current, href } from './route.js';

export const BILLING_CAVEATS = 'Do not bill on these figures yet: they may be wrong or incomplete';

// A link to another screen keeps only these parameters.
const KEPT = ['range', 'from', 'to', 'tariff'];

// NO_KIND clears the answer to which kind a meter is. With the parameter alike, that answer is about all meters.
export const NO_KIND = { kind: '', every: '', stamp: '', alike: '' };

// leaving gives the changes that clear what belongs to the present screen.
export function leaving() {
  const { params } = current();
  const kept = params.alike ? [...KEPT, ...Object.keys(NO_KIND)] : KEPT;
  return Object.fromEntries(Object.keys(params).filter((name) => !kept.includes(name)).map((name) => [name, '']));
}

export const screen = (params) => href({ ...leaving(), ...params });

// The parameter pick names one series in full, since an empty part is dropped from an address.
export const identity = ({ site, meter, address }) => String(new URLSearchParams({ site, meter, address }));
export const picked = (pick) => ({ site: '', meter: '', address: '', ...Object.fromEntries(new URLSearchParams(pick)) });
export const meterScreen = (row) => screen({ site: row.site, pick: identity(row), field: row.field });

export const meterName = ({ site, meter, address, field }) => [meter || address || site, field].filter(Boolean).join(' · ');
export const labelList = (labels) => Object.entries(labels).filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`);

// meterColumn is for lists that span sites.
export const meterColumn = (id) => ({
  title: 'Meter', kind: 'meter',
  cell: (row) => [
    h('a', { id: `${id}-${encodeURIComponent(identity(row) + (row.field ?? ''))}`, href: meterScreen(row) }, [row.site, row.meter, row.field].filter(Boolean).join(' · ') || row.address),
    (row.site || row.meter) && row.address && h('div.muted', row.address),
  ],
});

// consumption asks for one row per series or group. With a tariff, each row also gets its bands.
export async function consumption(query, tariff, signal) {
  const [reply, split] = await Promise.all([get('consumption', query, signal), tariff && get('consumption', { ...query, tariff }, signal)]);
  if (!split) return reply;
  const key = ({ site, meter, address, field, unit, labels }) => JSON.stringify([site, meter, address, field, unit, labels]);
  const bands = Map.groupBy(split.rows, key);
  return { ...reply, rows: reply.rows.map((row) => ({ ...row, bands: bands.get(key(row)) })) };
}

// unfinishedNotice takes the period that was chosen, of which the figures cover the ended part.
export function unfinishedNotice({ from, to, today }) {
  return to >= today && h('p.notice.info', h('strong', 'This period has not ended. '),
    from < today ? 'The figures run to the end of yesterday.' : 'Its figures are not final, and no meter can be complete yet.');
}

// moreLinks pages a list by the API's next, which the view keeps in the parameter name.
export function moreLinks(name, view, next) {
  const link = (id, text, after) => h('a', { id: `${name}-${id}`, href: href({ [name]: after }), onclick: ({ target }) => showTop(target.closest('.card')) }, text);
  return (view[name] || next) && h('div.pager', h('span', view[name] && link('first', 'Back to the first', '')), next && link('next', 'Next', next));
}
