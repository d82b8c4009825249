import { get } from './api.js';
import { badge, empty, figure, h, heading, pager, table } from './dom.js';
import * as format from './format.js';
import { problemSummary } from './problems.js';
import { Region } from './region.js';
import { go, pageNumber } from './route.js';

const CAUSES_PER_PAGE = 20;
const REJECTS_PER_PAGE = 10;
const RUN_TONES = { complete: 'good', started: 'info', stopped: 'plain', failed: 'bad' };

const figures = (title, name) => ({ title, kind: 'number', cell: (row) => format.number(row[name] ?? '') });
const toTheSecond = (time) => format.instant(time.replace(/\.\d+/, ''));
const moment = (title, name) => ({ title, kind: 'time', cell: (row) => row[name] && toTheSecond(row[name]) });

export function healthView() {
  const answer = new Region('div.stack');
  const element = h('div', h('div.title', h('div', h('h1', 'Health'), h('p.muted', 'Has every record been counted?'))), answer.element);
  const update = ({ page, rejects }) => answer.load([page, rejects], (signal) => health(pageNumber(page), pageNumber(rejects), signal));
  return { element, update };
}

// health shows whichever parts can be had. A server that is down is one of its findings, and no failure of the view.
async function health(causePage, rejectPage, signal) {
  const failures = [];
  const ask = (path, params = {}) => get(path, params, signal).catch((error) => { failures.push(error.message); });
  const [status, causes, backfills, rejects, meters] = await Promise.all([
    ask('status'), ask('caveats'), ask('backfills'), ask('rejects'), ask('meters'),
  ]);
  const card = (name, title, content) => h(`section.card.${name}`, heading(title), content);
  const caveats = [...causes?.caveats ?? [], ...(meters?.caveats ?? []).map((caveat) => ({ ...caveat, kind: 'readings' }))];
  return [
    problemSummary({ failures, status, caveats, jobs: backfills?.jobs ?? [] }),
    status && progressTiles(status),
    causes && card('causes', 'Open caveats', causeTable(caveats, causePage)),
    backfills && card('backfills', 'Backfill runs', jobTables(backfills)),
    rejects && card('rejects', 'Recent rejects', rejectTable(rejects, rejectPage)),
    status && partitionTables(status),
  ];
}

function causeTable(caveats, page) {
  if (caveats.length === 0) return h('p.muted', 'None. No fault is known that could make an answer wrong.');
  return [
    table([
      { title: 'Caveat', cell: (cause) => badge('warn', format.words(cause.code)) },
      { title: 'Touches', kind: 'prose', cell: scope },
      { title: 'What happened', kind: 'prose', cell: (cause) => cause.message },
      { title: 'ID', cell: (cause) => cause.id && h('code', cause.id) },
    ], caveats.slice((page - 1) * CAUSES_PER_PAGE, page * CAUSES_PER_PAGE)),
    caveats.some((cause) => cause.id) && h('p.footnote',
      'Once you have put right or accepted a caveat that has an ID, end it with ', h('code', 'consumer --acknowledge ID'), '.'),
    pager('causes', page, CAUSES_PER_PAGE, caveats.length, (to) => go({ page: to })),
  ];
}

// scope says which data a cause touches. A part that is empty stands for any.
function scope(cause) {
  const names = ['category', 'key', 'site', 'meter', 'address'].filter((part) => cause[part]).map((part) => `${part} ${cause[part]}`);
  const [from, until] = [cause.from, cause.until].map((time) => time && toTheSecond(time));
  const isOneDay = from && until?.startsWith(`${format.date(cause.from)}, 23:59:59`) && cause.from.includes('T00:00:00');
  const span = isOneDay ? `on ${format.date(cause.from)}` : [from && `from ${from}`, until && `until ${until}`].filter(Boolean).join(' ');
  const times = from && from === until ? `At ${from}` : format.capital(span || 'at any time');
  return [h('div', names.length > 0 ? `${format.words(cause.kind || 'data')}: ${names.join(', ')}` : `All ${cause.kind || 'data'}`), h('div.muted', times)];
}

function progressTiles(status) {
  const reasons = Object.entries(status.rejected ?? {});
  const lost = format.sum(status.lost.map((loss) => loss.records));
  const tile = (...parts) => h('div.tile', figure(...parts));
  const problem = (!status.caught_up && 'Behind') || (status.missing_topics.length > 0 && 'Topic missing');
  const lag = problem ? badge('warn', problem) : badge('good', 'Caught up');
  return h('div.tiles.four',
    tile(lag, format.number(status.lag), 'Records waiting in Kafka'),
    tile(lost === '0' ? 'Lost' : badge('bad', 'Lost'), format.number(lost), 'Dropped by Kafka before being read'),
    tile(reasons.length === 0 ? 'Rejected' : badge('bad', 'Rejected'), format.number(format.sum(reasons.map(([, n]) => n))),
      reasons.map(([reason, n]) => `${format.number(n)} ${reason}`).join(', ') || 'Records that could not be applied'),
    tile('Displaced', format.number(status.displaced), 'Readings that shared a slot'));
}

function partitionTables(status) {
  return [
    status.lost.length > 0 && h('section.card', heading('Losses'), table([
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

function rejectTable({ rejects }, page) {
  if (rejects.length === 0) return h('p.muted', 'No record has been rejected.');
  const list = table([
    { title: 'Reason', cell: (row) => badge('bad', row.reason) },
    { title: 'Why', kind: 'prose', cell: (row) => row.message },
    { title: 'Source', kind: 'period', cell: (row) => row.source },
    figures('Partition', 'partition'), figures('Offset or ID', 'offset'), moment('When', 'time'),
  ], rejects.slice((page - 1) * REJECTS_PER_PAGE, page * REJECTS_PER_PAGE));
  return [list, pager('rejects', page, REJECTS_PER_PAGE, rejects.length, (to) => go({ rejects: to }))];
}

function jobTables({ jobs }) {
  if (jobs.length === 0) return h('p.muted', 'None has run. ', h('code', 'backfill'), ' loads history from a SQL table or from files.');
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
