// The first release's readings view had the API's parameters in its address. Its links still open what they were about.

const KINDS = { delta: 'register', sum: 'interval' };

// fromRelease returns the changes that turn such an address into one of today, or nothing if it is one already.
export function fromRelease({ agg, step, pick, range, tab }) {
  if (tab || !(agg || pick === 'sum' || step === 'none')) return undefined;
  const common = { range: range ?? '30', pick: pick === 'sum' ? '' : pick };
  if (step === 'none') return { ...common, tab: 'readings', agg: '', step: '' };
  if (agg && !Object.hasOwn(KINDS, agg)) return { ...common, tab: 'readings', step: step ?? 'day' };
  // The kind is used only for a meter that has no type.
  return { ...common, agg: '', kind: KINDS[agg] };
}
