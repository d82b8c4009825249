import { get } from './api.js';
import { badge, empty, figure, h, heading, openPager, table } from './dom.js';
import * as format from './format.js';
import { Region } from './region.js';
import { go, pageNumber } from './route.js';

const CAUSES_PER_PAGE = 20;
const RUN_TONES = { complete: 'good', started: 'info', stopped: 'plain', failed: 'bad' };

const figures = (title, name) => ({ title, kind: 'number', cell: (row) => format.number(row[name] ?? '') });
const toTheSecond = (time) => format.instant(time.replace(/\.\d+/, ''));
const moment = (title, name) => ({ title, kind: 'time', cell: (row) => row[name] && toTheSecond(row[name]) });

export function healthView() {
  const [causes, status, rejects, backfills] = [new Region('div.causes'), new Region('div.stack'), new Region(), new Region()];
  const element = h('div',
    h('div.title', h('div', h('h1', 'Health'), h('p.muted', 'Has every record been counted?'))),
    h('div.stack', h('section.card', heading('Open caveats'), causes.element), status.element,
      h('section.card', heading('Recent rejects'), rejects.element),
      h('section.card', heading('Backfill runs'), backfills.element)));
  function update(params) {
    causes.load([params.page], (signal) => causeTable(pageNumber(params.page), signal));
    status.load([], async (signal) => progress(await get('status', {}, signal)));
    rejects.load([], async (signal) => rejectTable(await get('rejects', {}, signal)));
    backfills.load([], async (signal) => jobTables(await get('backfills', {}, signal)));
  }
  return { element, update };
}

async function causeTable(page, signal) {
  const { caveats } = await get('caveats', { offset: (page - 1) * CAUSES_PER_PAGE, limit: CAUSES_PER_PAGE + 1 }, signal);
  if (page === 1 && caveats.length === 0) return h('p.muted', 'None. No fault is known that could make an answer wrong.');
  return [
    table([
      { title: 'Caveat', cell: (cause) => badge('warn', format.words(cause.code)) },
      { title: 'Touches', kind: 'prose', cell: scope },
      { title: 'What happened', kind: 'prose', cell: (cause) => cause.message },
      { title: 'ID', cell: (cause) => cause.id && h('code', cause.id) },
    ], caveats.slice(0, CAUSES_PER_PAGE)),
    caveats.some((cause) => cause.id) && h('p.footnote',
      'Once you have put right or accepted a caveat that has an ID, end it with ', h('code', 'consumer --acknowledge ID'), '.'),
    openPager('causes', page, CAUSES_PER_PAGE, caveats.length, (to) => go({ page: to })),
  ];
}

// scope says which data a cause touches. A part that is empty stands for any.
function scope(cause) {
  const names = ['category', 'key', 'site', 'meter', 'address'].filter((part) => cause[part]).map((part) => `${part} ${cause[part]}`);
  const [from, until] = [cause.from, cause.until].map((time) => time && toTheSecond(time));
  const times = from && from === until ? `At ${from}` : format.words([from && `from ${from}`, until && `until ${until}`].filter(Boolean).join(' ') || 'at any time');
  return [h('div', names.length > 0 ? `${format.words(cause.kind || 'data')}: ${names.join(', ')}` : `All ${cause.kind || 'data'}`), h('div.muted', times)];
}

function progress(status) {
  const reasons = Object.entries(status.rejected ?? {});
  const lost = format.sum(status.lost.map((loss) => loss.records));
  const tile = (...parts) => h('div.tile', figure(...parts));
  const problem = (!status.caught_up && 'Behind') || (status.missing_topics.length > 0 && 'Topic missing');
  const lag = problem ? badge('warn', problem) : badge('good', 'Caught up');
  return [
    status.missing_topics.length > 0 && h('div.notice.warn', { role: 'status' },
      h('strong', 'Waiting for topics that do not exist'), h('p', status.missing_topics.join(', '))),
    h('div.tiles.four',
      tile(lag, format.number(status.lag), 'Records waiting in Kafka'),
      tile(lost === '0' ? 'Lost' : badge('bad', 'Lost'), format.number(lost), 'Dropped by Kafka before being read'),
      tile(reasons.length === 0 ? 'Rejected' : badge('bad', 'Rejected'), format.number(format.sum(reasons.map(([, n]) => n))),
        reasons.map(([reason, n]) => `${format.number(n)} ${reason}`).join(', ') || 'Records that could not be applied'),
      tile('Displaced', format.number(status.displaced), 'Readings that shared a slot')),
    lost !== '0' && h('section.card', heading('Losses'), table([
      { title: 'Topic', kind: 'key', cell: (loss) => loss.topic }, figures('Partition', 'partition'),
      figures('From offset', 'from'), figures('Resumed at', 'to'), figures('Records', 'records'), moment('Written before', 'until'),
    ], status.lost)),
    h('section.card', heading('Lag by partition'), status.partitions.length === 0 ? empty('No partition to read') : table([
      { title: 'Topic', kind: 'key', cell: (row) => row.topic }, figures('Partition', 'partition'), figures('Lag', 'lag'),
      { title: 'State', kind: 'time', cell: (row) => (row.lag === '0' ? badge('good', 'Caught up') : badge('warn', `${format.duration(row.lag_seconds)} behind`)) },
      figures('Applied', 'applied'), figures('End', 'end'),
    ], status.partitions)),
  ];
}

function rejectTable({ rejects }) {
  if (rejects.length === 0) return empty('No record has been rejected');
  return table([
    { title: 'Reason', cell: (row) => badge('bad', row.reason) },
    { title: 'Why', kind: 'prose', cell: (row) => row.message },
    { title: 'Source', kind: 'period', cell: (row) => row.source },
    figures('Partition', 'partition'), figures('Offset or ID', 'offset'), moment('When', 'time'),
  ], rejects);
}

function jobTables({ jobs }) {
  if (jobs.length === 0) return empty('No backfill has run', h('code', 'backfill'), ' loads history from a SQL table.');
  return jobs.map((job) => [
    h('h3', job.job, h('span.muted', ` · ${job.kind} · ${job.cursor === null ? 'no row loaded' : `loaded to ID ${job.cursor}`}`)),
    table([
      { title: 'State', cell: (run) => badge(RUN_TONES[run.state] ?? 'plain', format.words(run.state)) },
      figures('Rows', 'rows'), figures('Rejected', 'rejected'), moment('Started', 'started'),
      { title: 'Took', kind: 'number', cell: (run) => run.finished && format.duration((Date.parse(run.finished) - Date.parse(run.started)) / 1000) },
      { title: 'Notes', kind: 'prose', cell: (run) => [run.range && `IDs ${run.range}`, run.error, run.spot_check].filter(Boolean).join('; ') },
    ], job.runs),
  ]);
}
