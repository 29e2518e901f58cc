// Turn the server's curves into the series that a chart draws: smoothed, or averaged over seeds.

const MAX_GRID_POINTS = 400;

/**
 * Return `{extremes, means}` for a curve of the server's, each as `{xs, ys}`. `column` is 0 for
 * steps and 1 for seconds. The extremes keep every spike, but only the means may be averaged.
 */
export function alongAxis(columns, column) {
  const points = (offset) => {
    const xs = columns[offset + column];
    const isKnown = (_, index) => xs[index] !== null;
    return { xs: xs.filter(isKnown), ys: columns[offset + 2].filter(isKnown) };
  };
  return { extremes: points(0), means: points(columns.length > 3 ? 3 : 0) };
}

/** Return one run's series. If it is smoothed, `raw` holds the curve as it was. */
export function ofOneRun({ extremes, means }, weight) {
  return weight ? { ...smoothed(means, weight), raw: extremes } : extremes;
}

/**
 * Return the mean of several seeds' curves, each interpolated to one grid.
 *
 * At each point, `counts` is how many of the `total` seeds reach that far, and `spreads` is their
 * sample standard deviation. `range` is the part of the axis that is in view, or null for all.
 *
 * A curve that `isFinal` keeps its last value while slower seeds go on. If the quickest seeds left
 * the mean as they finished, it would fall although every seed improves.
 */
export function meanOfSeeds(curves, total, weight, range) {
  const seeds = curves
    .map(({ means, isFinal }) => ({ ...smoothed(means, weight), isFinal }))
    .filter(({ xs }) => xs.length);
  const grid = gridFor(seeds, range);
  const interpolated = seeds.map((seed) => interpolate(seed, grid));
  const series = { xs: [], ys: [], spreads: [], counts: [], total, latest: latestOf(curves) };
  grid.forEach((x, index) => {
    const values = interpolated.map((each) => each[index]).filter((each) => each !== null);
    if (!values.length) return;
    const { mean, spread } = statistics(values);
    series.xs.push(x);
    series.ys.push(mean);
    series.spreads.push(spread);
    series.counts.push(values.length);
  });
  return series;
}

const sum = (values) => values.reduce((a, b) => a + b, 0);

function statistics(values) {
  const mean = sum(values.map((each) => each / values.length));
  const squares = sum(values.map((each) => (each - mean) ** 2));
  return { mean, spread: values.length > 1 ? Math.sqrt(squares / (values.length - 1)) : 0 };
}

/** Return `{x, mean, spread, count}`, unsmoothed, at the last position that every curve reaches. */
function latestOf(curves) {
  const known = curves.filter(({ extremes }) => extremes.xs.length);
  const endsOf = (some) => some.map(({ extremes }) => extremes.xs.at(-1));
  const unfinished = known.filter((each) => !each.isFinal);
  const x = Math.min(Math.max(...endsOf(known)), ...endsOf(unfinished));
  const values = known
    .map(({ extremes, means }) => {
      if (extremes.xs.at(-1) <= x) return extremes.ys.at(-1);
      return interpolate(means, [x])[0] ?? interpolate(extremes, [x])[0];
    })
    .filter((each) => each !== null);
  return { x, count: values.length, ...statistics(values) };
}

/** Return the seeds' own positions if they are few, and otherwise even ones and each seed's ends. */
function gridFor(seeds, range) {
  const sorted = (values) => [...new Set(values)].sort((a, b) => a - b);
  const own = sorted(seeds.flatMap(({ xs }) => xs));
  if (own.length <= MAX_GRID_POINTS) return own;
  const [first, last] = range ?? [own[0], own.at(-1)];
  const step = (last - first) / MAX_GRID_POINTS;
  const even = Array.from({ length: MAX_GRID_POINTS + 1 }, (_, index) => first + index * step);
  return sorted([...even, ...seeds.flatMap(({ xs }) => [xs[0], xs.at(-1)])]);
}

/** Return the curve's value at each position of the grid, or null outside its range. */
function interpolate({ xs, ys, isFinal }, grid) {
  let next = 0;
  return grid.map((x) => {
    while (next < xs.length && xs[next] < x) next++;
    if (xs[next] === x) return ys[next];
    if (next === xs.length && isFinal) return ys.at(-1);
    if (next === 0 || next === xs.length) return null;
    const share = (x - xs[next - 1]) / (xs[next] - xs[next - 1]);
    return (1 - share) * ys[next - 1] + share * ys[next];
  });
}

/** Return an exponential moving average, corrected for its bias at the start. */
function smoothed({ xs, ys }, weight) {
  let total = 0;
  let totalWeight = 0;
  const averages = ys.map((value) => {
    total = total * weight + value;
    totalWeight = totalWeight * weight + 1;
    return total / totalWeight;
  });
  return { xs, ys: averages };
}
