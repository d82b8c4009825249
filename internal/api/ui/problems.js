// The top of the health view: what is wrong now, and what to do about it.
import { h } from './dom.js';
import * as format from './format.js';
import { distinctFailures } from './freshness.js';

// Records always wait for a moment. Only a longer wait is a problem.
const TOLERABLE_LAG_SECONDS = 60;

const code = (text) => h('code', text);
const sentence = (text) => `${format.capital(text.trim())}${/[.?!]$/.test(text.trim()) ? '' : '.'} `;

const OUTAGE_ADVICE = {
  Redis: ['Start it, or check the settings under ', code('redis'), '. Until then no question is answered, and new records wait in Kafka.'],
  Kafka: ['Start it, or check the settings under ', code('kafka'), '. Until then answers lack the newest records, and say so.'],
};

// A problem is {name, detail, advice, isUrgent}. Its name goes in the first line, with the others'.
function outage(message) {
  const [, name, server, cause] = message.match(/^((\w+) at .*? cannot answer): (.*)$/s) ?? [];
  if (name) return { name, detail: `The error is “${cause}”`, advice: OUTAGE_ADVICE[server], isUrgent: true };
  return { name: message.replace(/\.$/, ''), advice: ['Look at the consumer’s log, or run ', code('consumer --check'), '.'], isUrgent: true };
}

function streamProblems({ missing_topics: missing, partitions, lag }) {
  const waited = Math.max(0, ...partitions.map((partition) => Number(partition.lag_seconds)));
  return [
    missing.length > 0 && {
      name: `Kafka has no topic ${missing.join(', ')}`,
      advice: ['Create it, or correct ', code('usage.topics'), ' or ', code('readings.topics'), '. The consumer notices a new topic by itself.'],
    },
    waited > TOLERABLE_LAG_SECONDS && {
      name: `The consumers are ${format.duration(waited)} behind Kafka`, detail: `They have yet to apply ${format.count(lag, 'record')}`,
      advice: ['Check that a consumer runs without ', code('--api-only'), '. Its log says what it is waiting for.'],
    },
  ];
}

function failedJob({ job, runs }) {
  const latest = runs.reduce((a, b) => (Date.parse(b.started) > Date.parse(a.started) ? b : a), runs[0]);
  return latest?.state === 'failed' && {
    name: `The backfill ${job} has failed`, detail: latest.error, isUrgent: true,
    advice: ['Put that right, and run ', code('backfill'), ' again. It goes on from where it stopped.'],
  };
}

// The first caveat of each code speaks for the rest.
function openCaveats(caveats) {
  return [...Map.groupBy(caveats, (caveat) => caveat.code)].map(([name, [first, ...others]]) => ({
    name: `Some answers are flagged “${format.words(name).toLowerCase()}”`, detail: first.message,
    advice: [
      name === 'records_rejected' && 'Correct the source, and send the records again. ',
      first.id && ['To end the caveat, run ', code(`consumer --acknowledge ${first.id}`), '. '],
      others.length > 0 && `The list below has ${format.number(others.length)} more of this kind.`,
    ],
  }));
}

// problemSummary names every problem in its first line. status is undefined if it could not be had.
export function problemSummary({ failures, status, caveats, jobs }) {
  // Without a status, a failure already names the server that these caveats are about.
  const telling = caveats.filter((caveat) => status || caveat.code !== 'lagging');
  const problems = [
    ...distinctFailures(failures).map(outage), ...jobs.map(failedJob), ...(status ? streamProblems(status) : []), ...openCaveats(telling),
  ].filter(Boolean);
  if (problems.length === 0) {
    return h('div.notice.good.summary', { role: 'status' }, h('strong', 'Nothing is wrong. '), 'Kafka and Redis answer, and no caveat is open.');
  }
  return h(`div.notice.summary.${problems.some((problem) => problem.isUrgent) ? 'bad' : 'warn'}`, { role: 'alert' },
    h('strong', problems.map(({ name }) => sentence(name))),
    h('ul', problems.map(({ name, detail, advice }) => h('li', problems.length > 1 && h('b', sentence(name)), detail && sentence(detail), advice))));
}
