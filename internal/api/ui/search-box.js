import { h } from './dom.js';
import { edit } from './route.js';

const TYPING_MS = 250;

// searchBox keeps the parameter q in step with what is typed. A search also makes the changes that others() returns.
export function searchBox(placeholder, others) {
  const input = h('input', { id: 'search', type: 'search', placeholder, spellcheck: false, autocapitalize: 'off' });
  let typing;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = undefined;
      if (input.isConnected) edit(input, { ...others(), q: input.value.trim() });
    }, TYPING_MS);
  };
  const show = (q = '') => {
    if (!typing && input.value.trim() !== q) input.value = q;
  };
  return { input, show };
}
