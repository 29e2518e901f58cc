// The URL's hash holds what the user has chosen, so that a reload or a shared link shows the same.

export const readAddress = () => new URLSearchParams(location.hash.slice(1));

/**
 * Change some of the hash's values. A list gives a name several values, and null removes it.
 * With `isNewPage`, the browser's Back button undoes the change.
 */
export function changeAddress(changes, { isNewPage = false } = {}) {
  const address = readAddress();
  for (const [name, value] of Object.entries(changes)) {
    address.delete(name);
    for (const each of [value ?? []].flat()) address.append(name, each);
  }
  history[isNewPage ? "pushState" : "replaceState"](null, "", `#${address}`);
  dispatchEvent(new Event("hashchange"));
}
