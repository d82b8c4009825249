import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { csvButton, empty, field, figure, filterMenu, h, heading, pager, table } from './dom.js';
import { firstSteps } from './first-steps.js';
import * as format from './format.js';
import { Region } from './region.js';
import { go, href, pageNumber } from './route.js';
import { searchBox } from './search-box.js';
import { STATES, stateBadge } from './states.js';

const KEYS_PER_PAGE = 25;

// In the group menu's values a name follows this mark, so that no name can be taken for UNGROUPED.
const NAMED = '=';
const UNGROUPED = 'none';
const groupOption = (name) => (name === '' ? [UNGROUPED, 'Keys in no group'] : [NAMED + name, name]);

const inGroup = (name) => ({ group: name, ungrouped: name === '' && '1', page: '' });
const EVERY_STATE_AND_GROUP = { ...inGroup(undefined), state: '' };
export const NO_FILTERS = { ...EVERY_STATE_AND_GROUP, q: '' };

// The sample names no service, because one that reports only once would soon be called silent.
export const sampleUse = (category) => ({ category, key: 'my.first.key' });

// reportSection shows the verdicts. The caveats, the tiles, the table and the download all
// come from one question, so they cannot disagree.
export function reportSection() {
  const answer = new Region('div.stack.report');
  const search = searchBox('Part of a key', () => ({ page: '' }));
  const groups = filterMenu('group', 'Group', 'All', (value) => go(inGroup(value === UNGROUPED ? '' : value.slice(NAMED.length) || undefined)));

  function update({ category, path, days, env, onEnvs }, params) {
    const q = params.q?.trim() || undefined;
    const group = params.ungrouped ? '' : params.group || undefined;
    search.show(q);
    groups.choose(...(group === undefined ? [''] : groupOption(group)));
    const query = { days, env, group, q, state: params.state || undefined, sort: params.sort };
    const request = [`${path}/report`, query];
    const page = pageNumber(params.page);

    answer.load([request, page], async (signal) => {
      const report = await get(`${path}/report`, { ...query, limit: KEYS_PER_PAGE, offset: (page - 1) * KEYS_PER_PAGE }, signal);
      groups.fill(report.groups.map(groupOption));
      onEnvs(report.envs);
      if (report.total === '0' && report.unlisted === '0') return noKeys(report);
      const isIdle = report.active === '0' && report.unlisted === '0' && !env;
      return [
        // The advice needs Kafka and the report does not. If Kafka is down, the report's caveats say so.
        isIdle && await firstSteps('usage', 'No use has been counted in this window', sampleUse(category), signal).catch(() => null),
        tiles(report, query),
        caveatNotice(caveatTitle(report), report.caveats),
        h('section.card.keys',
          heading(listTitle(query), csvButton('report-csv', () => request)),
          report.matched === '0' ? await noMatch(...request, signal) : keyTable(report, query),
          pager('keys', page, KEYS_PER_PAGE, Number(report.matched), (to) => go({ page: to }))),
      ];
    });
  }

  return { element: h('div.stack', h('div.controls.filters', field('Search', search.input), groups.element), answer.element), update };
}

function noKeys({ caveats }) {
  // With no key at all, these two only say so again.
  const telling = caveats.filter(({ code }) => !['short_history', 'recent_silence'].includes(code));
  return [caveatNotice('Keys may be missing', telling), h('section.card.no-keys', empty('No key has been counted in this category'))];
}

function caveatTitle({ matched_by_state: selected, unknown }) {
  if (selected.unknown !== '0') return `Do not delete the ${format.count(selected.unknown, 'key')} marked Unknown: some uses may not have been counted`;
  return unknown === '0' ? 'This report may be incomplete' : 'Some keys outside this selection are Unknown';
}

// tiles count the keys that pass every other filter, so each is the length of the list that it opens.
function tiles({ matched_by_state: selected }, query) {
  const tile = (state, label, value, note) => h('a.tile',
    { id: `tile-${state || 'all'}`, href: href({ state, page: '' }), ariaCurrent: (query.state ?? '') === state ? 'true' : null },
    figure(label, format.number(value), note));
  return h('div.tiles.states', tile('', 'All', format.sum(Object.values(selected)), query.group !== undefined || query.q ? 'Keys that match' : 'Keys known'),
    Object.entries(STATES).map(([state, { meaning }]) => tile(state, stateBadge(state), selected[state], meaning)));
}

const groupText = (group) => (group === '' ? 'no group' : group && `the group ${group}`);

function listTitle({ state, group, q, env }) {
  return [state ? `${format.words(state)} keys` : 'All keys', groupText(group) && `in ${groupText(group)}`, q && `that contain “${q}”`].filter(Boolean).join(' ')
    + (env ? `, judged by uses in ${env}` : '');
}

// noMatch names the filters that hide what was searched for, and offers a way on.
async function noMatch(path, query, signal) {
  const { q, state, group } = query;
  const filters = [state && `the state ${format.words(state)}`, groupText(group)].filter(Boolean).join(' and ');
  const widen = (text) => h('a', { id: 'widen', href: href(EVERY_STATE_AND_GROUP) }, text);
  if (!q) return empty('No key matches', widen('Show all keys'));
  const hidden = filters ? (await get(path, { ...query, state: undefined, group: undefined, limit: 1 }, signal)).matched : '0';
  if (hidden !== '0') return empty(`The filter on ${filters} hides ${format.count(hidden, 'key')} with this text`, widen('Search all keys'));
  return empty('No key in this report contains this text', h('a', { id: 'look-up', href: href({ key: q }) }, 'Look up the key with exactly this name'));
}

function keyTable(report, { sort = 'last_used' }) {
  const column = (name, title, kind, cell, first = name) => {
    const sorted = { [name]: 'ascending', [`-${name}`]: 'descending' }[sort];
    const next = { ascending: `-${name}`, descending: name }[sorted] ?? first;
    return { kind, cell, sorted, title: h('a', { id: `sort-${name}`, href: href({ sort: next, page: '' }) }, title) };
  };
  // An ID follows its key, so the keyboard stays on that key when a refresh reorders the rows.
  const link = (kind, row, changes, text) => h('a', { id: `${kind}-${encodeURIComponent(row.key)}`, href: href(changes) }, text);
  return [
    table([
      column('key', 'Key', 'key', (row) => [
        link('key', row, { key: row.key }, row.key),
        row.reason && h('p.reason', row.reason),
        row.note && h('p.reason', h('b', 'Check this first. '), row.note),
      ]),
      report.groups.length > 0 && column('group', 'Group', 'group', (row) => row.group && link('group', row, inGroup(row.group), row.group)),
      column('state', 'State', 'state', (row) => stateBadge(row.state)),
      column('count', 'Uses', 'number', (row) => format.number(row.count), '-count'),
      column('last_used', 'Last used', 'time', (row) => (row.last_used ? format.date(row.last_used) : h('span.muted', 'Never seen'))),
    ].filter(Boolean), report.keys),
    report.counts_from !== report.from && h('p.footnote',
      `States cover the whole window, but uses are counted from ${format.date(report.counts_from)}: older counts are not kept.`),
  ];
}
