import { get, today } from './api.js';
import { caveatNotice, foldedCaveatNotice } from './caveats.js';
import { choose, csvButton, empty, field, h, heading, select } from './dom.js';
import { firstSteps } from './first-steps.js';
import { shift } from './format.js';
import { dateRange, RANGES } from './periods.js';
import { Region } from './region.js';
import { edit, go, href } from './route.js';
import { AGGREGATES, seriesAnswer, seriesName } from './series.js';

const SERIES_PER_PAGE = 12;
const SUM = 'sum';
const DEFAULTS = { range: '30', step: 'day', agg: 'delta' };
const STEPS = [['none', 'Each reading'], ['hour', 'Hour'], ['day', 'Day'], ['week', 'Week'], ['month', 'Month'], ['year', 'Year'], ['all', 'Whole range']];

export function readingsView() {
  const text = (id, more) => h('input', { id, type: 'search', spellcheck: false, ...more });
  const finders = { site: text('site'), meter: text('meter'), address: text('address') };
  const prefix = h('input', { id: 'prefix', type: 'checkbox' });
  const find = (event) => {
    event.preventDefault();
    const typed = Object.entries(finders).map(([name, input]) => [name, input.value]);
    go({ ...Object.fromEntries(typed), prefix: prefix.checked && '1', pick: '', after: '', page: '' });
  };
  const set = (name) => (value) => go({ [name]: value, page: '' });
  const input = (name, more) => text(name, { onchange: (event) => edit(event.target, { [name]: event.target.value, page: '' }), ...more });
  const choices = {
    range: select('range', RANGES, (range) => go({ range, from: '', to: '', page: '' })),
    step: select('step', STEPS, set('step')),
    agg: select('agg', Object.entries(AGGREGATES), set('agg')),
  };
  const inputs = { from: input('from', { type: 'date' }), to: input('to', { type: 'date' }), field: input('field', { placeholder: 'value', size: 9 }) };
  const dateFields = [field('From', inputs.from), field('To', inputs.to)];
  const [list, answer] = [new Region(), new Region('div.stack')];
  let found;
  let lastFilter;

  function update(params) {
    const view = { ...DEFAULTS, ...params };
    for (const [name, control] of Object.entries(choices)) choose(control, view[name]);
    for (const [name, control] of Object.entries(inputs)) {
      if (control !== document.activeElement) control.value = view[name] ?? '';
    }
    choices.agg.disabled = view.step === 'none';
    dateFields.forEach((label) => { label.hidden = view.range !== 'dates'; });

    const loose = view.prefix ? '_prefix' : '';
    const filter = { [`site${loose}`]: view.site, meter: view.meter, [`address${loose}`]: view.address };
    if (JSON.stringify(filter) !== lastFilter) {
      lastFilter = JSON.stringify(filter);
      for (const [name, control] of Object.entries(finders)) control.value = view[name] ?? '';
      prefix.checked = Boolean(view.prefix);
    }
    const page = (signal) => get('series', { ...filter, after: view.after, limit: SERIES_PER_PAGE }, signal);
    const aggregation = view.step === 'none' ? {} : { step: view.step, agg: view.agg };
    found = async (signal) => {
      const day = await today(signal);
      return { day, query: { ...filter, ...dateRange(view, day), ...aggregation, field: view.field } };
    };

    list.load(view, async (signal) => seriesList(await page(signal), view));
    answer.load(view, async (signal) => {
      const [{ series, caveats }, { day, query }] = await Promise.all([page(signal), found(signal)]);
      if (series.length === 0) return [caveatNotice('Series may be missing', caveats), await nothingFound(view, day, signal)];
      const pick = picked(series, view);
      if (pick === SUM) {
        const title = `${[view.site, view.meter, view.address].filter(Boolean).join(' · ') || 'All series'}, added up`;
        return seriesAnswer({ title, query: { ...query, combine: 'sum' }, day, view, region: answer, signal });
      }
      const { site, meter, address } = Object.fromEntries(new URLSearchParams(pick));
      const one = { ...query, site_prefix: undefined, address_prefix: undefined, site, meter, address };
      return seriesAnswer({ title: seriesName(one), query: one, day, view, region: answer, signal });
    });
  }

  const element = h('div',
    h('div.title', h('div', h('h1', 'Readings'), h('p.muted', 'What did each meter use?')),
      h('div.controls', field('Range', choices.range), dateFields, field('Step', choices.step), field('Aggregate', choices.agg), field('Field', inputs.field))),
    h('div.split',
      h('section.card.finder', heading('Find series'),
        h('form', { role: 'search', onsubmit: find },
          field('Site', finders.site), field('Meter', finders.meter), field('Address', finders.address),
          h('label.check', prefix, 'Match the start of site and address'), h('button.primary', { id: 'find' }, 'Find')),
        list.element,
        h('div.export', h('span.muted', 'All matching series'), csvButton('all-csv', async () => ['readings', (await found()).query]))),
      answer.element));
  return { element, update };
}

const isFiltered = (view) => Boolean(view.site || view.meter || view.address);
const identity = ({ site, meter, address }) => String(new URLSearchParams({ site, meter, address }));
const canSum = (series, view) => view.step !== 'none' && (series.length > 1 || Boolean(view.after));

// picked is SUM or a series' identity. A site's use is that of all its meters, so
// a search starts with their sum.
function picked(series, view) {
  const wanted = view.pick ?? (isFiltered(view) && ['delta', 'sum'].includes(view.agg) ? SUM : undefined);
  return wanted && (wanted !== SUM || canSum(series, view)) ? wanted : identity(series[0]);
}

function seriesList({ series, next, caveats }, view) {
  if (series.length === 0) return h('p.footnote', 'No series found.');
  const pick = picked(series, view);
  const item = (id, value, name, note) => h('li', h('a', { id, href: href({ pick: value, page: '' }), ariaCurrent: value === pick ? 'true' : null },
    h('b', name), h('span.muted', note)));
  const turn = (id, text, after) => h('a', { id, href: href({ after, pick }) }, text);
  return [
    foldedCaveatNotice('Series may be missing', caveats),
    h('ul.series.scroll',
      canSum(series, view) && item('series-sum', SUM, 'All matching', 'Added up'),
      series.map((one, i) => item(`series-${i}`, identity(one), seriesName({ ...one, address: '' }) || one.address, (one.site || one.meter) && one.address))),
    (view.after || next) && h('div.pager', view.after && turn('series-first', 'Back to the first', ''), next && turn('series-next', 'More series', next)),
  ];
}

function nothingFound(view, day, signal) {
  if (isFiltered(view)) return h('section.card', empty('No series matches', 'Names must match exactly, in letter case too. Try matching only their start.'));
  // The view opens on the last days' consumption, which takes two readings.
  const sample = [{ meter: 'my-first-meter', time: shift(day, { days: -1 }), value: 100 }, { meter: 'my-first-meter', time: day, value: 112.5 }];
  return firstSteps('readings', 'No reading has been stored yet', sample, signal);
}
