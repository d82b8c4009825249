import { get } from './api.js';
import { badge, empty, figure, h, heading, table } from './dom.js';
import * as format from './format.js';
import { Region } from './region.js';

const RUN_TONES = { complete: 'good', started: 'info', stopped: 'plain', failed: 'bad' };

const figures = (title, name) => ({ title, kind: 'number', cell: (row) => format.number(row[name] ?? '') });
const moment = (title, name) => ({ title, kind: 'time', cell: (row) => row[name] && format.instant(row[name].replace(/\.\d+/, '')) });

export function healthView() {
  const [status, rejects, backfills] = [new Region('div.stack'), new Region(), new Region()];
  const element = h('div',
    h('div.title', h('div', h('h1', 'Health'), h('p.muted', 'Has every record been counted?'))),
    h('div.stack', status.element,
      h('section.card', heading('Recent rejects'), rejects.element),
      h('section.card', heading('Backfill runs'), backfills.element)));
  function update() {
    status.load([], async (signal) => progress(await get('status', {}, signal)));
    rejects.load([], async (signal) => rejectTable(await get('rejects', {}, signal)));
    backfills.load([], async (signal) => jobTables(await get('backfills', {}, signal)));
  }
  return { element, update };
}

function progress(status) {
  const reasons = Object.entries(status.rejected ?? {});
  const lost = format.sum(status.lost.map((loss) => loss.records));
  const tile = (...parts) => h('div.tile', figure(...parts));
  const lag = status.caught_up ? badge('good', 'Caught up') : badge('warn', 'Behind');
  return [
    status.missing_topics.length > 0 && h('div.notice.warn', { role: 'status' },
      h('strong', 'Waiting for topics that do not exist'), h('p', status.missing_topics.join(', '))),
    h('div.tiles.four',
      tile(lag, format.number(status.lag), 'Records waiting in Kafka'),
      tile(lost === '0' ? 'Lost' : badge('bad', 'Lost'), format.number(lost), 'Dropped by Kafka before being read'),
      tile('Rejected', format.number(format.sum(reasons.map(([, n]) => n))),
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
