import { get } from './api.js';
import { caveatNotice, foldedCaveatNotice } from './caveats.js';
import { cardWidth, chart } from './chart.js';
import { choose, csvButton, empty, field, h, heading, openPager, select, table } from './dom.js';
import * as format from './format.js';
import { reportSection } from './report.js';
import { Region } from './region.js';
import { go, pageNumber } from './route.js';

const GAUGES_PER_PAGE = 20;

export function usageView() {
  const category = select('category', [], (value) => go({ category: value, state: '', group: '', q: '', page: '', gauges: '' }));
  const days = select('days', [7, 14, 30, 60, 90, 180, 365].map((n) => [n, `Last ${n} days`]), (value) => go({ days: value, page: '' }));
  const [start, daily, gauges, history] = [new Region('div.stack.categories'), new Region(), new Region('section.card'), new Region()];
  const report = reportSection(h('section.card', daily.element));
  const content = h('div.stack', { hidden: true }, report.element, gauges.element);
  // It takes the focus, or the Enter that opened the dialog could go on to press Close.
  const keyName = h('h2.key', { id: 'key-name', tabIndex: -1, autofocus: true });
  let opener; // its ID, since a refresh replaces the element
  const onclose = () => {
    if (asked.key) go({ key: '' });
    document.getElementById(opener)?.focus();
  };
  const dialog = h('dialog', { onclose },
    h('div.heading', keyName, h('button', { type: 'button', onclick: () => dialog.close() }, 'Close')), history.element);
  dialog.setAttribute('aria-labelledby', keyName.id);
  let asked = {};
  let usual; // the category of a URL that names none

  async function loadCategories(signal) {
    const { categories, caveats } = await get('usage', {}, signal);
    categories.filter((name) => ![...category.options].some((option) => option.value === name)).forEach((name) => category.add(new Option(name)));
    usual ??= categories.includes('config') ? 'config' : categories[0];
    update(asked);
    if (usual) return foldedCaveatNotice('A category may be missing from the list', caveats);
    return [caveatNotice('Uses may be missing', caveats), h('section.card', empty('No use has been counted yet',
      'Send a record such as ', h('code', '{"key": "checkout.timeout"}'), ' to the usage topic, or POST it to ', h('code', '/v1/usage'), '.'))];
  }

  function update(params) {
    asked = params;
    start.load([], loadCategories);
    const name = params.category ?? usual;
    const span = params.days ?? '30';
    choose(days, span, `Last ${span} days`);
    content.hidden = !name;
    if (!name) return;
    choose(category, name);
    const path = `usage/${encodeURIComponent(name)}`;
    report.update(path, span, params);
    daily.load([path, span], (signal) => dailyChart('daily', cardWidth(element), path, { days: span }, signal));
    gauges.load([path, params.gauges], (signal) => gaugeTable(path, pageNumber(params.gauges), signal));

    if (!params.key) return dialog.close();
    keyName.textContent = params.key;
    if (!dialog.open) {
      opener = document.activeElement.id;
      dialog.showModal();
    }
    history.load([path, span, params.key], (signal) => dailyChart('history', history.element.clientWidth, path, { days: span, key: params.key }, signal));
  }

  const element = h('div',
    h('div.title', h('div', h('h1', 'Usage'), h('p.muted', 'Which keys are in use, and which can be deleted?')),
      h('div.controls', field('Category', category), field('Window', days))),
    start.element, content, dialog);
  return { element, update };
}

async function dailyChart(id, width, path, query, signal) {
  const { from, to, days, caveats } = await get(`${path}/daily`, query, signal);
  const total = format.sum(days.map((day) => day.count));
  const span = `${format.dates(from, to)}${days.length < query.days ? ' (older counts per key are not kept)' : ''}`;
  const points = days.map(({ date, count }) => ({
    label: format.longDate(date), tick: format.shortDate(date), value: count, note: date === to && 'Today, so far',
  }));
  return [
    heading('Uses per day', h('span.muted', `${format.count(total, 'use')}, ${span}`),
      query.key && csvButton(`${id}-csv`, () => [`${path}/daily`, query])),
    // A key's dialog covers the report, and so its caveats.
    (query.key ? caveatNotice : foldedCaveatNotice)('Uses may be missing from these days', caveats),
    total === '0'
      ? empty('No use on these days', 'A key that is only held counts as active, but adds no uses.')
      : chart(points, { id, title: 'Uses per day', width, bars: true }),
  ];
}

async function gaugeTable(path, page, signal) {
  const offset = (page - 1) * GAUGES_PER_PAGE;
  const { gauges, caveats } = await get(`${path}/gauges`, { offset, limit: GAUGES_PER_PAGE + 1 }, signal);
  const notice = foldedCaveatNotice('Gauges may be missing or out of date', caveats);
  if (offset + gauges.length === 0) return notice && [heading('Gauges', h('span.muted', 'None is stored')), notice];
  return [
    heading('Gauges', csvButton('gauges-csv', () => [`${path}/gauges`, {}])),
    notice,
    table([
      { title: 'Gauge', kind: 'key', cell: (gauge) => gauge.key },
      { title: 'Value', kind: 'number', cell: (gauge) => format.number(gauge.value) },
      { title: 'As of', kind: 'time', cell: (gauge) => format.instant(gauge.time.replace(/\.\d+/, '')) },
    ], gauges.slice(0, GAUGES_PER_PAGE)),
    openPager('gauges', page, GAUGES_PER_PAGE, gauges.length, (to) => go({ gauges: to })),
  ];
}
