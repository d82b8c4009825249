// Numbers and times stay the text that the API sent. Its times are in the app's
// zone, so they are cut up, never converted.

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const WEEKDAYS = 'Sun Mon Tue Wed Thu Fri Sat'.split(' ');

export const number = (text) => String(text).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','));
export const count = (n, one, many = `${one}s`) => `${number(n)} ${String(n) === '1' ? one : many}`;
export const sum = (counts) => String(counts.reduce((total, n) => total + BigInt(n), 0n));

export const year = (time) => time.slice(0, 4);
const monthName = (time) => MONTHS[time.slice(5, 7) - 1].slice(0, 3);
export const fullMonth = (time) => `${MONTHS[time.slice(5, 7) - 1]} ${year(time)}`;
export const month = (time) => `${monthName(time)} ${year(time)}`;
export const shortDate = (time) => `${Number(time.slice(8, 10))} ${monthName(time)}`;
export const date = (time) => `${shortDate(time)} ${year(time)}`;
export const longDate = (time) => `${WEEKDAYS[weekday(time)]} ${date(time)}`;
export const dates = (from, to) => `${year(from) === year(to) ? shortDate(from) : date(from)} to ${date(to)}`;

// instant keeps the offset, which tells apart the hour that autumn repeats.
export function instant(time) {
  const [, clock, offset] = time.match(/T([\d:.]+)(.*)/);
  return `${date(time)}, ${clock.replace(/:00$/, '')} ${offset === 'Z' ? 'UTC' : offset}`;
}

// Sums on dates are done in UTC, where all days are alike.
const utc = (time) => new Date(`${time.slice(0, 10)}T00:00:00Z`);
export const weekday = (time) => utc(time).getUTCDay();

export function shift(time, { months = 0, days = 0 }) {
  const moved = utc(time);
  moved.setUTCMonth(moved.getUTCMonth() + months, moved.getUTCDate() + days);
  return moved.toISOString().slice(0, 10);
}

export const daysBetween = (from, to) => Math.round((utc(to) - utc(from)) / 86_400_000);

// lastDay is the end of a window, which is today in the app's zone.
export const lastDay = (from, days) => shift(from, { days: days - 1 });

export function dateAndAge(time, today) {
  const age = daysBetween(time, today);
  return ['Today', 'Yesterday'][age] ?? (age < 0 ? date(time) : `${date(time)}, ${number(age)} days ago`);
}

export function duration(seconds) {
  if (seconds < 90) return `${Number(Number(seconds).toFixed(1))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const words = (code) => capital(code).replaceAll('_', ' ');
