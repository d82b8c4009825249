// The sites that a search finds. It shows no figures, since sites with similar names are different customers.
import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { identity, labelList, meterName, moreLinks, screen } from './consumption.js';
import { empty, h, heading } from './dom.js';
import * as format from './format.js';
import { amend } from './route.js';

const SERIES_PER_PAGE = 100;
const NAMED_PARTS = 6;

export async function siteChoice(view, filter, signal) {
  const { series, next, caveats } = await get('series', { q: '', ...filter, after: view.after, limit: SERIES_PER_PAGE }, signal);
  const notice = caveatNotice('Sites may be missing', caveats);
  if (series.length === 0) {
    return [notice, h('section.card', empty('No site or meter matches', filter.q && `No site, meter, address or label contains “${filter.q}”. Try a shorter part of it.`))];
  }
  // A series with no site stands alone.
  const sites = [...Map.groupBy(series, (one) => JSON.stringify(one.site || [identity(one)])).values()];
  const isWhole = !next && !view.after;
  // A link that names a meter, and no site, leaves no choice if only one site has that meter.
  if (!filter.q && isWhole && sites.length === 1) amend({ site: series[0].site, pick: identity(series[0]), meter: '', address: '', prefix: '' });
  const title = isWhole ? `${format.count(sites.length, 'site matches', 'sites match')}` : 'Sites that match';
  return [notice, h('section.card', heading(title, sites.length > 1 && h('span.muted', 'Choose one')),
    h('ul.sites', sites.map((meters, i) => h('li', siteLink(meters, filter, i)))), moreLinks('after', view, next))];
}

function siteLink(meters, { q, meter }, index) {
  const [first] = meters;
  const named = first.site ? meters.find((one) => meter || (q && one.meter.toLowerCase().includes(q.toLowerCase()))) : first;
  const some = (texts) => {
    const all = [...new Set(texts)].filter(Boolean);
    return all.slice(0, NAMED_PARTS).join(' · ') + (all.length > NAMED_PARTS ? ' …' : '');
  };
  return h('a', { id: `site-${index}`, href: screen({ site: first.site, pick: named && identity(named) }) },
    h('b', first.site || meterName(first)), h('span', some(meters.map((one) => one.address))),
    h('span.muted', some(meters.flatMap((one) => labelList(one.labels)))), h('span.muted', first.site && some(meters.map((one) => one.meter))));
}
