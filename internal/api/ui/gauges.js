import { get } from './api.js';
import { foldedCaveatNotice } from './caveats.js';
import { csvButton, h, heading, openPager, table } from './dom.js';
import * as format from './format.js';
import { go } from './route.js';

const GAUGES_PER_PAGE = 20;

export async function gaugeTable(path, page, signal) {
  const offset = (page - 1) * GAUGES_PER_PAGE;
  const { gauges, caveats } = await get(`${path}/gauges`, { offset, limit: GAUGES_PER_PAGE + 1 }, signal);
  const notice = foldedCaveatNotice('Gauges may be missing or out of date', caveats);
  if (offset + gauges.length === 0) return notice && [heading('Gauges', h('span.muted', 'None is stored')), notice];
  return [
    heading('Gauges', csvButton('gauges-csv', () => [`${path}/gauges`, {}])),
    notice,
    table([
      { title: 'Gauge', kind: 'key', cell: (gauge) => gauge.key },
      { title: 'Value', kind: 'number', cell: (gauge) => format.number(gauge.value) },
      { title: 'As of', kind: 'time', cell: (gauge) => format.instant(gauge.time.replace(/\.\d+/, '')) },
    ], gauges.slice(0, GAUGES_PER_PAGE)),
    openPager('gauges', page, GAUGES_PER_PAGE, gauges.length, (to) => go({ gauges: to })),
  ];
}
