// The view of who reports uses, and who has gone silent.
import { get } from './api.js';
import { caveatNotice } from './caveats.js';
import { badge, csvButton, empty, h, heading, pager, table } from './dom.js';
import * as format from './format.js';
import { go } from './route.js';

const SERVICES_PER_PAGE = 100;

// The table is in this order, so that those who need attention come first.
const TONES = { silent: 'warn', reporting: 'good', retired: 'plain' };

export const serviceBadge = (state) => badge(TONES[state], format.words(state));
export const serviceName = ({ service }) => service || h('span.muted', 'Not named');
export const envName = ({ env }) => env || h('span.muted', 'Not named');

// serviceList calls onEnvs with every environment that has reported.
export async function serviceList({ category, path, days, env, onEnvs }, page, signal) {
  const request = [`${path}/services`, { days, env }];
  const [reply, everywhere] = await Promise.all([get(...request, signal), env && get(`${path}/services`, { days }, signal)]);
  onEnvs([...new Set((everywhere || reply).services.map((service) => service.env))].filter(Boolean).sort());
  const notice = caveatNotice('A service may have reported more than is shown', reply.caveats);
  if (reply.services.length === 0) {
    return [notice, h('section.card', empty(`No service has named itself${env ? ` in ${env}` : ''}`,
      'Set ', h('code', 'service'), ' and ', h('code', 'env'), ' in each producer, and leave ', h('code', 'usage.readers'), ' on. ',
      'The report can then say who reads a key, and notices when one of its readers stops reporting.'))];
  }

  const byState = Object.keys(TONES).map((state) => [state, reply.services.filter((service) => service.state === state)]);
  const rows = byState.flatMap(([, services]) => services);
  const summary = byState.filter(([, services]) => services.length > 0).map(([state, services]) => `${format.number(services.length)} ${state}`);
  const today = format.lastDay(reply.from, days);
  return [
    notice,
    h('section.card',
      heading(summary.join(', '), csvButton('services-csv', () => request)),
      rows[0].state === 'silent' && h('p.advice',
        'A service is silent if it has sent nothing for over three days. No key that it has read can then be called Unused. ',
        'Mend its reporting or, if it has been shut down, list it in ', h('code', `usage.rules.${category}.retired`), '.'),
      table([
        { title: 'Service', kind: 'name', cell: serviceName },
        { title: 'Environment', kind: 'env', cell: envName },
        { title: 'State', kind: 'state', cell: (service) => serviceBadge(service.state) },
        { title: format.dates(reply.from, today), kind: 'days', cell: (service) => dayStrip(service, reply.from, Number(days)) },
        { title: 'Last report', kind: 'time', cell: (service) => format.dateAndAge(service.last_seen, today) },
      ], rows.slice((page - 1) * SERVICES_PER_PAGE, page * SERVICES_PER_PAGE)),
      pager('services', page, SERVICES_PER_PAGE, rows.length, (to) => go({ page: to })),
      h('p.footnote', 'A service that has never reported is not listed here.')),
  ];
}

// dayStrip draws the window's days from left to right, and says the same in words.
function dayStrip({ first_seen: first, last_seen: last, silences, silent_days: silentDays }, from, days) {
  const band = (kind, start, end) => {
    const [left, right] = [format.daysBetween(from, start), format.daysBetween(from, end) + 1].map((day) => Math.min(Math.max(day, 0), days));
    const element = h(`span.${kind}`);
    Object.assign(element.style, { left: `${(100 * left) / days}%`, width: `${(100 * (right - left)) / days}%` });
    return element;
  };
  const length = (run) => format.daysBetween(run.from, run.to);
  const longest = silences.toSorted((a, b) => length(b) - length(a))[0];
  const span = longest && (length(longest) > 0 ? format.dates(longest.from, longest.to) : format.date(longest.from));
  const text = [
    first > from && `First seen on ${format.date(first)}.`,
    silences.length === 1 && `Nothing on ${format.count(silentDays, 'day')}: ${span}.`,
    silences.length > 1 && `Nothing on ${format.count(silentDays, 'day')}. Longest gap: ${span}.`,
  ].filter(Boolean).join(' ');
  return [
    h('div.strip', { ariaHidden: 'true' }, band('reported', first, last), silences.map((run) => band('missed', run.from, run.to))),
    h('p.muted', text || 'Reported every day.'),
  ];
}
