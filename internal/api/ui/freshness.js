// Says how old the figures on the screen are, and why some could not be loaded. The page
// and a dialog each have an .as-of and a .trouble element, which speak for their own regions.
import { h } from './dom.js';
import { duration } from './format.js';
import { activeRegions } from './region.js';

// An answer is called late once it has outlived its rest by half, and by this much more.
const LATE_MS = 10_000;

const hasLateAnswer = ({ asOf, rest }) => Date.now() > asOf + 1.5 * rest + LATE_MS;

export const reloadAll = () => activeRegions().forEach((region) => region.reload());

export function showFreshness() {
  const regions = activeRegions();
  regions.forEach((region) => region.element.classList.toggle('late', hasLateAnswer(region)));
  const beside = (element) => regions.filter((region) => region.element.closest('dialog') === element.closest('dialog'));
  document.querySelectorAll('.as-of').forEach((element) => showAge(element, beside(element)));
  document.querySelectorAll('.trouble').forEach((element) => showFailures(element, beside(element)));
}

function showAge(element, regions) {
  const answered = regions.filter((region) => region.asOf);
  const isLate = answered.some(hasLateAnswer);
  const oldest = new Date(Math.min(...answered.map((region) => region.asOf)));
  const day = oldest.toDateString() === new Date().toDateString() ? {} : { day: 'numeric', month: 'short' };
  const time = oldest.toLocaleString('en-GB', { ...day, hour: '2-digit', minute: '2-digit', second: '2-digit' });
  const text = answered.length > 0 ? `${isLate ? 'Out of date: as' : 'As'} of ${time}` : '';
  if (element.textContent !== text) element.textContent = text;
  element.title = text && `By this device's clock. Refreshed every ${duration(Math.max(...answered.map((region) => region.rest)) / 1000)}.`;
  element.classList.toggle('late', isLate);
}

// distinctFailures keeps one message for each server that is down, though each request may have met another error there.
export function distinctFailures(messages) {
  const subject = (message) => message.match(/^.*? cannot answer(?=: )/)?.[0] ?? message;
  return [...new Map(messages.filter(Boolean).sort().map((message) => [subject(message), message])).values()];
}

function showFailures(element, regions) {
  const messages = distinctFailures(regions.map((region) => region.failure));
  const shown = [...element.querySelectorAll('li')].map((item) => item.textContent);
  if (String(shown) === String(messages)) return;
  element.replaceChildren(messages.length === 0 ? '' : h('div.notice.bad', { role: 'alert' },
    h('strong', 'Some answers could not be loaded. The page keeps trying.'),
    h('ul', messages.map((message) => h('li', message))),
    h('button.retry', { type: 'button', onclick: reloadAll }, 'Try again')));
}
