const TOKEN = 'tallymeter.token';
let refused = () => {};

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));
export const onRefusal = (listener) => { refused = listener; };

function noAnswer() {
  throw new Error('The server does not answer.');
}

// A parameter that is a list is repeated, and one that is undefined is left out.
async function request(path, params, signal) {
  const query = new URLSearchParams(Object.entries(params).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value])));
  const token = sessionStorage.getItem(TOKEN);
  // A header holds bytes, and the server compares the token's UTF-8.
  const headers = token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
  const reply = await fetch(`v1/${path}?${query}`, { headers, signal }).catch(noAnswer);
  if (reply.ok) return reply;
  if (reply.status === 401 && token === sessionStorage.getItem(TOKEN)) refused(Boolean(token));
  const body = await reply.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${reply.status}.`);
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

// get returns a reply with each number as its text, since a double would round it.
export async function get(path, params = {}, signal = undefined) {
  const text = await (await request(path, params, signal)).text().catch(noAnswer);
  signal?.throwIfAborted();
  return JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`)));
}

// download saves an answer as CSV, with its caveats in a column. A plain link could not carry the token.
// The file gets the name that the server gives it, unless the caller has a better one.
export async function download(path, params, name) {
  const reply = await request(path, { ...params, format: 'csv', caveats: true });
  const disposition = reply.headers.get('Content-Disposition') ?? '';
  const [, encoded, plain] = disposition.match(/filename(?:\*=utf-8''([^;]+)|="?([^";]+))/i) ?? [];
  const link = document.createElement('a');
  link.href = URL.createObjectURL(await reply.blob());
  const given = encoded ? decodeURIComponent(encoded) : plain ?? 'tallymeter.csv';
  link.download = name ? `${name}.csv` : given;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// today is the date in the app's zone, which may not be the browser's.
export const today = async (signal) => (await get('usage/config/daily', { days: 1 }, signal)).to;
