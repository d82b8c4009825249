// Asks what the numbers of meters with no type mean. Guessing would show a wrong figure as if it were right.
import { screen } from './consumption.js';
import { choose, field, h, select } from './dom.js';
import { go, href } from './route.js';

const KINDS = {
  register: ['A running total', 'It only rises, like the dial of a meter.'],
  interval: ['An amount per interval', 'Each reading is the use of one interval.'],
  net: ['A total that can fall', 'It runs backwards while the site exports.'],
  counter: ['A total that restarts', 'It goes back to 0 each day, or at a reboot.'],
};

const EVERY = [['1m', '1 minute'], ['5m', '5 minutes'], ['15m', '15 minutes'], ['30m', '30 minutes'], ['1h', '1 hour'], ['1d', '1 day'], ['1mo', '1 month']];
const STAMPS = [['start', 'The start of its interval'], ['end', 'The end of its interval']];

// assumedType gives the parameters that stand in for a type, once the question has been answered.
export function assumedType({ kind, every, stamp }, suggested, settings) {
  if (!Object.hasOwn(KINDS, kind)) return undefined;
  return { kind, every: every ?? (suggested?.every || settings.slot), stamp: kind === 'interval' ? stamp ?? 'start' : undefined };
}

// sharedType is the answer for all meters. It would override their types, so it holds only while none is configured.
export const sharedType = (view, settings) => (view.alike && settings.types.length === 0 ? assumedType(view, undefined, settings) : undefined);

export function meterQuestion(series, assumed) {
  return question({
    title: 'Which kind of meter is this? ', text: 'It has no type, so its use cannot be worked out until you say what its numbers are.',
    reach: 'Your answer holds only for the figures below. To use it in the site’s bill and the billing run, add it to the configuration',
    suggested: series.suggested, pattern: series.meter || '*', assumed,
  });
}

// fleetQuestion asks once for all meters, unless the readings of these series suggest that they differ.
export function fleetQuestion(series, assumed) {
  const suggestions = series.map((one) => one.suggested).filter((suggested) => suggested?.kind);
  const differ = new Set(suggestions.map(({ kind, every }) => kind + every)).size > 1;
  if (differ && !assumed) {
    return h('p.notice.info', h('strong', 'No meter has a type yet, and their readings suggest that they differ. '), 'Open a meter below to say which kind it is.');
  }
  return h('section.card', question({
    title: 'Which kind of meters are these? ', text: 'None has a type, so their use cannot be worked out until you say what their numbers are.',
    reach: 'Your answer holds for every meter, on this page and in its downloads. To keep it, add it to the configuration',
    suggested: differ ? undefined : suggestions[0], pattern: '*', assumed, alike: '1',
  }));
}

// assumptionNotice says what the figures of a site rest on, since the question was answered on another screen.
export const assumptionNotice = ({ kind, every }) => kind && h('p.notice.info', h('strong', 'No meter has a type. '),
  `These figures take each reading as ${KINDS[kind][0].toLowerCase()}, with one every ${every}. `, h('a', { href: screen({}) }, 'Change this'));

function question({ title, text, reach, suggested, pattern, assumed, alike }) {
  const option = ([kind, [name, meaning]]) => h('a.tile',
    { id: `kind-${kind}`, href: href({ kind, every: assumed?.every ?? suggested?.every, alike, page: '', rows: '' }), ariaCurrent: kind === assumed?.kind ? 'true' : null },
    h('b', name), h('span.muted', meaning), kind === suggested?.kind && h('span.badge.good', { title: suggested.reason }, 'The readings suggest this'));
  const menu = (name, label, options) => {
    const control = select(name, options, (value) => go({ [name]: value, step: '', page: '' }));
    choose(control, assumed[name]);
    return field(label, control);
  };
  return h('div.question',
    h('p', h('strong', title), text),
    h('div.tiles.four', Object.entries(KINDS).map(option)),
    assumed && [
      h('div.controls', menu('every', 'Time between readings', EVERY), assumed.stamp && menu('stamp', 'A reading’s time is', STAMPS)),
      h('p.muted', `${reach}, with a `, h('code', 'unit'), ':'),
      h('pre', typeInYAML(pattern, assumed)),
    ]);
}

function typeInYAML(pattern, assumed) {
  const keys = Object.entries(assumed).filter(([, value]) => value).map(([key, value]) => `${key}: ${/^\w+$/.test(value) ? value : JSON.stringify(value)}`);
  return `readings:\n  types:\n    my-${assumed.kind}: {meters: [${JSON.stringify(pattern)}], ${keys.join(', ')}}`;
}
