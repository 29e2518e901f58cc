// Ask the server. The page pulls all that it shows, so a slow one just sees fewer frames.

/** The server could not be reached, or wants a token. */
export class Offline extends Error {}

/** Resolves to `{result}`, `{error}` or `{missing: true}`. */
export async function ask(route, query = {}, method = "GET") {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const options = { method, signal: AbortSignal.timeout(30_000) };
  let response, text;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(given)}`, options);
    text = await response.text();
  } catch (cause) {
    throw new Offline("The viewer cannot be reached. Trying again…", { cause });
  }
  if (response.status === 403) throw new Offline(text);
  return response.ok ? JSON.parse(text) : { error: `The viewer answered ${response.status}.` };
}

/** The answers of one route for the selected entries, asked for again when a stamp changes. */
export class Answers {
  #held = new Map();

  constructor(route) {
    this.route = route;
  }

  /** Resolves to `[{entry, result, error}]`. */
  async about(entries) {
    const held = await Promise.all(
      entries.map(async (entry) => {
        const [known, stamp] = [this.#held.get(entry.key), entry[this.route]];
        const isCurrent = known && known.stamp === stamp;
        return { ...(isCurrent ? known : await ask(this.route, { key: entry.key })), stamp, entry };
      }),
    );
    this.#held = new Map(held.map((each) => [each.entry.key, each]));
    return held;
  }
}

/** Call `turn` for ever. It returns the milliseconds from its start to the next, or null to end. */
export function repeat(turn) {
  let wake = () => {};
  let isHurried = false;
  const hurry = () => {
    isHurried = true;
    wake();
  };
  (async () => {
    await null;
    document.addEventListener("visibilitychange", hurry);
    for (let pause = 0; pause !== null;) {
      const start = performance.now();
      isHurried = false;
      try {
        pause = document.hidden ? 1000 : await turn();
      } catch (error) {
        if (!(error instanceof Offline)) reportError(error);
        pause = 1000;
      }
      if (isHurried) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, Math.max(4, start + pause - performance.now()));
      });
    }
    document.removeEventListener("visibilitychange", hurry);
  })();
  return hurry;
}
