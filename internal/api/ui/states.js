// The states that the report gives a key, in the order of the tiles.
import { badge } from './dom.js';
import { count, words } from './format.js';

// A state's meaning is written on its tile. Its advice answers "can I delete this key?".
export const STATES = {
  unused: {
    tone: 'bad', meaning: 'No use, and no doubt',
    advice: ({ days, env }) => `You can delete it${env ? ` in ${env}` : ''}, unless it is read less often than once in ${count(days, 'day')}.`,
  },
  unknown: { tone: 'warn', meaning: 'Evidence is missing', advice: () => 'Do not delete it yet.' },
  active: { tone: 'good', meaning: 'Used in the window', advice: () => 'Do not delete it. It is in use.' },
  kept: { tone: 'info', meaning: 'Protected by a rule', advice: () => 'Do not delete it. A rule keeps it.' },
  new: { tone: 'info', meaning: 'Too young to judge', advice: () => 'It is too young to judge.' },
  unlisted: { tone: 'plain', meaning: 'Not in the catalog', advice: () => 'It is not in the catalog.' },
};

export const stateBadge = (state) => badge(STATES[state].tone, words(state));
