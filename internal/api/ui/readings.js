// The readings view has three screens: the fleet, a choice of sites, and one site with one of its meters.
import { get } from './api.js';
import { leaving, picked, screen } from './consumption.js';
import { choose, field, filterMenu, h, select } from './dom.js';
import { fleetBill } from './fleet.js';
import { sharedType } from './kinds.js';
import { meterPanel } from './meter.js';
import { between, DEFAULT_RANGE, endedPart, neighbour, periodOf, RANGES } from './ranges.js';
import { Region } from './region.js';
import { fromRelease } from './released-links.js';
import { amend, edit, go } from './route.js';
import { searchBox } from './search-box.js';
import { siteBill } from './site.js';
import { siteChoice } from './sites.js';
import { fleetTotals } from './totals.js';

// Every region depends on these parameters.
const SHARED = ['range', 'from', 'to', 'kind', 'every', 'stamp', 'alike'];

export function readingsView() {
  const search = searchBox('Any part of a name, address or label', leaving);
  const period = periodControls();
  const tariff = filterMenu('tariff', 'Tariff', 'None', (name) => go({ tariff: name }));
  const back = h('a.back', { id: 'to-fleet' }, '‹ All meters');
  const [upper, lower] = [new Region('div.stack.upper'), new Region('div.stack.lower')];

  function update(view) {
    const changes = fromRelease(view);
    if (changes) return amend(changes);
    const { name, filter } = screenOf(view);
    search.show(view.q?.trim());
    period.show(view, filter);
    tariff.choose(view.tariff ?? '');
    Object.assign(back, { href: screen({}), hidden: name === 'fleet' });
    lower.element.hidden = name === 'sites';
    if (name === 'sites') return upper.load([name, view], (signal) => siteChoice(view, filter, signal));

    // Each region is given only the parameters that it depends on, so that the other's controls do not load it again.
    const load = (region, build, ...names) => region.load([name, filter, [...SHARED, ...names].map((one) => view[one])], async (signal) => {
      const [chosen, settings] = await Promise.all([periodOf(view, filter, signal), get('meters', {}, signal)]);
      tariff.fill(settings.tariffs.map((one) => [one.name, one.name]));
      const ended = endedPart(chosen);
      const query = { ...filter, from: ended.from, to: ended.to, ...sharedType(view, settings) };
      return build({ view, filter, chosen, period: ended, query, settings, element: region.element, signal });
    });
    if (name === 'fleet') {
      load(upper, fleetBill, 'tariff', 'show', 'rows');
      load(lower, fleetTotals, 'tariff', 'by', 'groups', 'silent');
    } else {
      load(upper, siteBill, 'tariff', 'rows', 'pick', 'field');
      load(lower, meterPanel, 'pick', 'field', 'tab', 'step', 'agg', 'page', 'since', 'until');
    }
  }

  const element = h('div.readings',
    h('div.title', h('div', h('h1', 'Readings'), h('p.muted', 'What did each site use, and can it be billed?')), h('div.controls', period.elements, tariff.element)),
    h('div.stack', h('div.controls.finder', field('Find a site', search.input), back), upper.element, lower.element));
  return { element, update };
}

// screenOf says which screen an address shows, and which series it is about.
function screenOf(view) {
  const { q, site, meter, address, prefix, pick } = view;
  if (q?.trim()) return { name: 'sites', filter: { q: q.trim() } };
  if (pick) return { name: 'site', filter: picked(pick).site ? { site: picked(pick).site } : picked(pick) };
  if (site && !prefix) return { name: 'site', filter: { site, meter, address } };
  if (site || meter || address) return { name: 'sites', filter: prefix ? { site_prefix: site, meter, address_prefix: address } : { meter, address } };
  return { name: 'fleet', filter: Object.fromEntries(Object.entries(view).filter(([name]) => name.startsWith('label.'))) };
}

function periodControls() {
  let present; // resolves to the period on the screen
  // If the period cannot be had, the regions say why.
  const move = (change) => present().then((period) => go(between(change(period))), () => go(between({})));
  const range = select('range', RANGES, (value) => (value === 'dates' ? move((period) => period) : go({ ...between({}), range: value })));
  const arrow = (id, text, title, direction) => h('button', { type: 'button', id, title, ariaLabel: title, onclick: () => move((period) => neighbour(period, direction)) }, text);
  const date = (id) => h('input', { id, type: 'date', onchange: ({ target }) => edit(target, between({ from: from.value, to: to.value })) });
  const [from, to] = [date('from'), date('to')];
  const dateFields = [field('From', from), field('To', to)];

  function show(view, filter) {
    present = () => periodOf(view, filter);
    choose(range, view.range ?? DEFAULT_RANGE);
    dateFields.forEach((label) => { label.hidden = view.range !== 'dates'; });
    for (const input of [from, to]) {
      if (input.value !== (view[input.id] ?? '')) input.value = view[input.id] ?? '';
    }
  }
  return { elements: [h('div.stepper', arrow('earlier', '‹', 'The period before', -1), field('Period', range), arrow('later', '›', 'The period after', 1)), dateFields], show };
}
