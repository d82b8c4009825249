import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { badge, choose, csvButton, empty, figure, h, pager, select, table } from './dom.js';
import * as format from './format.js';
import { Region } from './region.js';
import { go, href, pageNumber } from './route.js';

const KEYS_PER_PAGE = 25;
const TYPING_MS = 250;

const STATES = {
  active: { tone: 'good', meaning: 'Used in the window' },
  unused: { tone: 'bad', meaning: 'No use, on whole evidence' },
  unknown: { tone: 'warn', meaning: 'No use seen, but in doubt' },
  new: { tone: 'info', meaning: 'Too young to judge' },
  unlisted: { tone: 'plain', meaning: 'Used, not in the catalog' },
};

// reportSection shows the verdicts, with the given element between their summary and their table.
export function reportSection(between) {
  const [summary, keys] = [new Region('div.stack'), new Region('div.keys')];
  let typing;
  const search = h('input', { id: 'search', type: 'search', placeholder: 'Search keys', ariaLabel: 'Search keys', spellcheck: false });
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = undefined;
      if (search.isConnected) go({ q: search.value, page: '' }, { replace: true });
    }, TYPING_MS);
  };
  const state = select('state', [['', 'Every state'], ...Object.keys(STATES).map((name) => [name, format.words(name)])],
    (value) => go({ state: value, page: '' }));
  state.ariaLabel = 'State';
  const group = h('button', { type: 'button', onclick: () => go({ group: '', page: '' }) });
  let listed;
  const details = h('div.stack', between, h('section.card',
    h('div.heading', h('h2', 'Keys'), h('div.controls', group, search, state, csvButton('report-csv', () => listed))), keys.element));

  function update(path, days, params) {
    if (!typing && search.value !== (params.q ?? '')) search.value = params.q ?? '';
    choose(state, params.state ?? '');
    Object.assign(group, { hidden: !params.group, textContent: `Group: ${params.group} ✕`, title: 'Show every group' });
    const query = { days, q: params.q, state: params.state, group: params.group, sort: params.sort };
    const page = pageNumber(params.page);
    listed = [`${path}/report`, query];

    // Both regions show one reply, so the caveats are always those of the rows.
    let reply;
    const ask = (signal) => {
      reply ??= get(`${path}/report`, { ...query, limit: KEYS_PER_PAGE, offset: (page - 1) * KEYS_PER_PAGE }, signal)
        .finally(() => { reply = undefined; });
      return reply;
    };
    summary.load([listed, page], async (signal) => {
      const report = await ask(signal);
      details.hidden = report.total === '0' && report.unlisted === '0';
      if (!details.hidden) return [caveatNotice(caveatTitle(report), report.caveats), tiles(report, params)];
      // With no key at all, these two only say so again.
      const telling = report.caveats.filter(({ code }) => !['short_history', 'recent_silence'].includes(code));
      return [caveatNotice('Keys may be missing', telling), h('section.card', empty('No key has been counted in this category'))];
    });
    keys.load([listed, page], async (signal) => keyTable(await ask(signal), params, page));
  }

  return { element: h('div.stack', summary.element, details), update };
}

function caveatTitle({ unknown }) {
  if (unknown === '0') return 'This report may be incomplete';
  return `Do not delete the ${format.count(unknown, 'key')} marked Unknown: some uses may not have been counted`;
}

function tiles(report, params) {
  const tile = (state, label, value, note) => h('a.tile',
    { id: `tile-${state || 'total'}`, href: href({ state, q: '', group: '', page: '' }), ariaCurrent: (params.state ?? '') === state ? 'true' : null },
    figure(label, format.number(value), note));
  return h('div.tiles', tile('', 'Total', report.total, 'Keys known'),
    Object.entries(STATES).map(([state, { meaning }]) => tile(state, stateBadge(state), report[state], meaning)));
}

const stateBadge = (state) => badge(STATES[state].tone, format.words(state));

function keyTable(report, params, page) {
  const turn = pager('keys', page, KEYS_PER_PAGE, Number(report.matched), (to) => go({ page: to }));
  if (report.keys.length === 0) {
    return [empty('No key matches', h('a', { href: href({ q: '', state: '', group: '', page: '' }) }, 'Show all keys')), turn];
  }
  const sort = params.sort ?? 'last_used';
  const column = (name, title, kind, cell, first = name) => {
    const sorted = { [name]: 'ascending', [`-${name}`]: 'descending' }[sort];
    const next = { ascending: `-${name}`, descending: name }[sorted] ?? first;
    return { kind, cell, sorted, title: h('a', { id: `sort-${name}`, href: href({ sort: next, page: '' }) }, title) };
  };
  const link = (id, changes, text) => h('a', { id, href: href(changes) }, text);
  const rows = report.keys.map((row, i) => ({ ...row, i }));
  return [
    table([
      column('key', 'Key', 'key', (row) => link(`key-${row.i}`, { key: row.key }, row.key)),
      rows.some((row) => row.group) && column('group', 'Group', 'wide', (row) => row.group && link(`group-${row.i}`, { group: row.group, page: '' }, row.group)),
      column('state', 'State', '', (row) => stateBadge(row.state)),
      column('count', 'Uses', 'number', (row) => format.number(row.count), '-count'),
      column('last_used', 'Last used', 'time', (row) => (row.last_used ? format.date(row.last_used) : h('span.muted', 'Never seen'))),
    ].filter(Boolean), rows),
    report.counts_from !== report.from && h('p.footnote',
      `States cover the whole window, but uses are counted from ${format.date(report.counts_from)}: older counts are not kept.`),
    turn,
  ];
}
