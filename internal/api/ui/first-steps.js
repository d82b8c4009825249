// What an installation that has no data yet should do next.
import { get, hasToken } from './api.js';
import { h } from './dom.js';

const quoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;
const names = (topics) => topics.map((topic, i) => [i > 0 && ', ', h('code', topic)]);

// firstSteps explains why nothing of a kind, usage or readings, is there, and gives a command that sends the sample.
export async function firstSteps(kind, title, sample, signal) {
  const [status, { rejects }] = await Promise.all([get('status', {}, signal), get('rejects', {}, signal)]);
  const topics = status.topics[kind];
  const card = (...advice) => h('section.card.first-steps', h('h2', title), advice);
  if (topics.length === 0) return card(h('p', 'No topic is configured. Name one in ', h('code', `${kind}.topics`), ', and restart the consumer.'));

  const missing = topics.filter((topic) => status.missing_topics.includes(topic));
  // A post goes to the first topic, so the sample could not be sent.
  if (missing.includes(topics[0])) {
    return card(
      h('p', 'Kafka has no topic ', names(missing), '. Create it, or name the right one in ', h('code', `${kind}.topics`), '. The consumer notices a new topic by itself.'),
      h('pre', `kafka-topics.sh --bootstrap-server "$BROKER" --create --topic ${quoted(topics[0])}`));
  }

  const reject = rejects.find(({ source }) => topics.includes(source));
  const isWaiting = status.partitions.some(({ topic, lag }) => topics.includes(topic) && lag !== '0');
  const token = hasToken() ? ' -H "Authorization: Bearer $TOKEN"' : '';
  return card(
    isWaiting && h('p', 'Records are waiting in Kafka. If they stay there, check that a consumer runs without ', h('code', '--api-only'), '.'),
    reject && h('p.rejected', 'A record in ', h('code', reject.source), ` was rejected as ${reject.reason}: `, h('q', reject.message),
      '. Correct its producer, and send it again. ', h('a', { href: '#health' }, 'Health'), ' lists the rejects.'),
    h('p', 'The consumer reads ', names(topics), '. This command sends a sample record there, which then shows up on this page:'),
    h('pre', `curl ${quoted(new URL(`v1/${kind}`, location).href)}${token} -d ${quoted(JSON.stringify(sample))}`));
}
