// Requests to the server. The page polls for all that it shows, so a slow page just skips frames.

/** The server could not be reached, or it refused the request for lack of a token. */
export class OfflineError extends Error {}

/** Call one of the server's routes. Resolves to `{result}`, `{error}` or `{missing: true}`. */
export async function callApi(route, query = {}, method = "GET") {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  // A POST still goes out if the tab is being closed.
  const options = { method, keepalive: method === "POST", signal: AbortSignal.timeout(30_000) };
  let response, text;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(given)}`, options);
    text = await response.text();
  } catch (cause) {
    throw new OfflineError("The viewer cannot be reached. Trying again…", { cause });
  }
  if (response.status === 403) throw new OfflineError(text);
  return response.ok ? JSON.parse(text) : { error: `The viewer answered ${response.status}.` };
}

/**
 * The responses of one route for the selected entries. An entry's summary has a stamp under the
 * route's name, and the response is fetched again only when that stamp changes.
 */
export class ResponseCache {
  #cached = new Map();

  constructor(route) {
    this.route = route;
  }

  /** Resolves to an `{entry, stamp, result, error}` for each entry. A new `query` is a new stamp. */
  async fetchFor(entries, query = {}) {
    const cached = await Promise.all(
      entries.map(async (entry) => {
        const previous = this.#cached.get(entry.key);
        const stamp = JSON.stringify([entry[this.route], query]);
        const isCurrent = previous && previous.stamp === stamp;
        return {
          ...(isCurrent ? previous : await callApi(this.route, { key: entry.key, ...query })),
          stamp,
          entry,
        };
      }),
    );
    this.#cached = new Map(cached.map((each) => [each.entry.key, each]));
    return cached;
  }
}

/**
 * Call `update` again and again while the page is visible. It returns the milliseconds from its own
 * start to the next call, or null to stop. Returns a function that makes the next call happen now.
 */
export function poll(update) {
  let wake = () => {};
  let skipsPause = false;
  const pollNow = () => {
    skipsPause = true;
    wake();
  };
  (async () => {
    await null; // This lets the caller finish setting up before the first update.
    document.addEventListener("visibilitychange", pollNow);
    for (let pause = 0; pause !== null;) {
      const start = performance.now();
      skipsPause = false;
      try {
        pause = document.hidden ? 1000 : await update();
      } catch (error) {
        if (!(error instanceof OfflineError)) reportError(error);
        pause = 1000;
      }
      if (skipsPause) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, Math.max(4, start + pause - performance.now()));
      });
    }
    document.removeEventListener("visibilitychange", pollNow);
  })();
  return pollNow;
}
