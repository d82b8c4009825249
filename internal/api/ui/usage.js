import { get } from './api.js';
import { caveatNotice, foldedCaveatNotice } from './caveats.js';
import { cardWidth } from './chart.js';
import { dailyChart } from './daily.js';
import { choose, field, fill, filterMenu, h, select } from './dom.js';
import { firstSteps } from './first-steps.js';
import { gaugeTable } from './gauges.js';
import { keyDialog } from './key.js';
import { Region } from './region.js';
import { NO_FILTERS, reportSection, sampleUse } from './report.js';
import { amend, go, href, pageNumber } from './route.js';
import { serviceList } from './services.js';

export function usageView() {
  const category = select('category', [], (value) => go({ ...NO_FILTERS, category: value, env: '', gauges: '' }));
  const days = select('days', [7, 14, 30, 60, 90, 180, 365].map((n) => [n, `Last ${n} days`]), (value) => go({ days: value, page: '' }));
  const env = filterMenu('env', 'Environment', 'All', (value) => go({ env: value, page: '' }));
  const controls = h('div.controls', field('Category', category), field('Window', days), env.element);
  const [categories, daily, gauges] = [new Region('div.stack.categories'), new Region('section.card.daily'), new Region('section.card.gauges')];
  const services = new Region('div.stack.services');
  const report = reportSection();
  const dialog = keyDialog();
  const keys = h('div.stack', report.element, daily.element, gauges.element);
  const [keysTab, servicesTab] = [h('a', { id: 'tab-keys' }, 'Keys'), h('a', { id: 'tab-services' }, 'Services')];
  const content = h('div', { hidden: true }, h('nav.tabs', { ariaLabel: 'Usage' }, keysTab, servicesTab), keys, services.element);
  let asked = {};
  let usual; // the category of a URL that names none

  async function loadCategories(signal) {
    const { categories: names, caveats } = await get('usage', {}, signal);
    fill(category, names.map((name) => [name, name]));
    usual = names.includes('config') ? 'config' : names[0];
    if (!asked.category) update(asked);
    if (asked.category) return foldedCaveatNotice('A category may be missing from the list', caveats);
    return [await firstSteps('usage', 'No use has been counted yet', sampleUse('config'), signal), caveatNotice('Uses may be missing', caveats)];
  }

  function update(params) {
    asked = params;
    // The address always names its category, so a link still opens the same one when there are others.
    if (!params.category && usual) return amend({ category: usual, key: params.key });
    categories.load([], loadCategories);
    controls.hidden = content.hidden = !params.category;
    if (content.hidden) return;

    // The scope is what the verdicts depend on. The other parameters only choose among them.
    const scope = {
      category: params.category, path: `usage/${encodeURIComponent(params.category)}`, days: params.days || '30', env: params.env || undefined,
      onEnvs: (names) => env.fill(names.map((name) => [name, name])),
    };
    choose(category, scope.category);
    choose(days, scope.days, `Last ${scope.days} days`);
    env.choose(scope.env ?? '');
    const showsServices = params.tab === 'services';
    Object.assign(keysTab, { href: href({ tab: '', page: '' }), ariaCurrent: showsServices ? null : 'page' });
    Object.assign(servicesTab, { href: href({ tab: 'services', page: '' }), ariaCurrent: showsServices ? 'page' : null });
    [keys.hidden, services.element.hidden] = [showsServices, !showsServices];
    if (showsServices) services.load([scope, params.page], (signal) => serviceList(scope, pageNumber(params.page), signal));
    else updateKeys(scope, params);
    dialog.update(scope, params);
  }

  function updateKeys(scope, params) {
    const { path } = scope;
    const query = { days: scope.days };
    report.update(scope, params);
    daily.load([path, query], (signal) => dailyChart({ id: 'daily', width: cardWidth(keys), path, query, scope: 'in the whole category' }, signal));
    gauges.load([path, params.gauges], (signal) => gaugeTable(path, pageNumber(params.gauges), signal));
  }

  const element = h('div',
    h('div.title', h('div', h('h1', 'Usage'), h('p.muted', 'Which keys can be deleted, and who still reads the others?')), controls),
    categories.element, content, dialog.element);
  return { element, update };
}
