import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { chart } from './chart.js';
import { csvButton, empty, h, heading } from './dom.js';
import * as format from './format.js';

// dailyChart shows the uses per day of a category, or of query.key. The route has no filter
// by group or environment, so the caller's scope says what the counts cover.
export async function dailyChart({ id, width, path, query, scope }, signal) {
  const { from, to, days, caveats } = await get(`${path}/daily`, query, signal);
  const total = format.sum(days.map((day) => day.count));
  const span = `${format.dates(from, to)}${days.length < query.days ? ' (older counts per key are not kept)' : ''}`;
  const points = days.map(({ date, count }) => ({
    label: format.longDate(date), tick: format.shortDate(date), value: count, note: date === to && 'Today, so far',
  }));
  return [
    heading(scope ? `Uses per day ${scope}` : 'Uses per day', h('span.muted', `${format.count(total, 'use')}, ${span}`),
      query.key && total !== '0' && csvButton(`${id}-csv`, () => [`${path}/daily`, query])),
    foldedCaveatNotice('Uses may be missing from these days', caveats),
    total === '0'
      ? empty('No use on these days', 'A key that is only held counts as active, but adds no uses.')
      : chart(points, { id, title: 'Uses per day', width, bars: true }),
  ];
}
