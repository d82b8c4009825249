// The dialog that answers, for one key: can I delete it, and who would mind?
import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { dailyChart } from './daily.js';
import { h, heading, table } from './dom.js';
import * as format from './format.js';
import { Region } from './region.js';
import { dismiss, href } from './route.js';
import { envName, serviceBadge, serviceName } from './services.js';
import { STATES, stateBadge } from './states.js';

export function keyDialog() {
  const [verdict, daily] = [new Region('div.stack.verdict'), new Region('section.history')];
  // It takes the focus, or the Enter that opened the dialog could go on to press Close.
  const name = h('h2.key', { id: 'key-name', tabIndex: -1, autofocus: true });
  // Browsers have a clipboard only on HTTPS and loopback. The address bar has the link everywhere.
  const copy = h('button', { type: 'button', id: 'copy-link', hidden: !navigator.clipboard, onclick: copyLink });
  const dialog = h('dialog', { closedBy: 'any', onclose },
    h('div.heading', name, h('div.actions', copy, h('button', { type: 'button', id: 'close', onclick: () => dialog.close() }, 'Close'))),
    h('div.trouble'), verdict.element, daily.element, h('p.as-of'));
  dialog.setAttribute('aria-labelledby', name.id);
  let key;
  let opener; // its ID, since a refresh replaces the element

  function onclose() {
    // The event comes late, and by then another key may have been opened.
    if (dialog.open) return;
    if (key) dismiss({ key: '' });
    document.getElementById(opener)?.focus({ preventScroll: true });
  }

  // The link has what the verdict depends on, and none of the filters of the list behind the dialog.
  async function copyLink() {
    const link = new URL(href({ key, state: '', group: '', ungrouped: '', q: '', sort: '', page: '', gauges: '' }), location.href);
    copy.textContent = await navigator.clipboard.writeText(link.href).then(() => 'Copied', () => 'Copy the address instead');
  }

  function update({ path, days, env }, params) {
    key = params.key;
    if (!key) return dialog.close();
    name.textContent = key;
    copy.textContent = 'Copy link';
    if (!dialog.open) {
      opener = document.activeElement.id;
      dialog.showModal();
    }
    const query = { days, key };
    verdict.load([path, query, env], (signal) => keyVerdict(path, query, env, signal));
    const scope = env && 'in every environment';
    daily.load([path, query, scope], (signal) => dailyChart({ id: 'history', width: daily.element.clientWidth, path, query, scope }, signal));
  }

  return { element: dialog, update };
}

async function keyVerdict(path, query, env, signal) {
  const [answer, everywhere, { services }] = await Promise.all([
    get(`${path}/key`, { ...query, env }, signal),
    // A reader in another environment does not change the verdict, but may still mind.
    env && get(`${path}/key`, query, signal),
    get(`${path}/services`, { days: query.days }, signal),
  ]);
  const { state, groups, last_used: lastUsed } = answer;
  const today = format.lastDay(answer.from, query.days);
  const fact = (label, value) => h('div', h('dt', label), h('dd', value));
  return [
    h(`div.answer.${STATES[state].tone}`,
      h('p', stateBadge(state), h('strong', STATES[state].advice({ days: query.days, env }))), h('p.why', answer.reason)),
    answer.note && h('p.notice.warn.note', h('strong', 'Check this first. '), answer.note),
    env && state !== 'active' && everywhere.state === 'active'
      && h('p.notice.warn.elsewhere', h('strong', `It is in use outside ${env}. `), 'Deleting it there too would affect the readers below.'),
    h('dl.facts',
      fact(env ? `Last used in ${env}` : 'Last used', lastUsed ? format.dateAndAge(lastUsed, today) : 'Never seen'),
      fact('Window', format.dates(answer.from, today)),
      groups.length > 0 && fact(groups.length > 1 ? 'Groups' : 'Group', groups.join(', '))),
    foldedCaveatNotice('Caveats of this verdict', answer.caveats),
    h('section.readers', heading('Who has read it'), readerList(everywhere || answer, services)),
  ];
}

function readerList({ readers, last_used: lastUsed }, services) {
  if (!lastUsed) return h('p.muted', 'No service has ever reported a use of it.');
  const hint = ['To see who reads it, set ', h('code', 'service'), ' in each producer, and leave ', h('code', 'usage.readers'), ' on.'];
  if (!readers.some((reader) => reader.service || reader.env)) return h('p.muted', 'Its readers are not known. ', hint);
  return [readerTable(readers, services), readers.some((reader) => !reader.service) && h('p.footnote', 'Some uses named no service. ', hint)];
}

function readerTable(readers, services) {
  const identity = ({ service, env }) => JSON.stringify([service, env]);
  const states = new Map(services.map((service) => [identity(service), service.state]));
  return table([
    { title: 'Service', kind: 'name', cell: serviceName },
    { title: 'Environment', kind: 'env', cell: envName },
    { title: 'The service is', kind: 'state', cell: (reader) => states.has(identity(reader)) && serviceBadge(states.get(identity(reader))) },
    { title: 'Last read', kind: 'time', cell: lastRead },
  ], readers);
}

// Of the uses that had neither a service nor an environment, only the day is known.
function lastRead({ service, env, last_used: time }) {
  return service || env ? format.instant(time.replace(/:\d\d(\.\d+)?(?=[Z+-])/, ':00')) : format.date(time);
}
