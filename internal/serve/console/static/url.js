// What the reader has chosen lives in the URL's query, so that a reload, a link and Back all keep it.

/** @param {string} name @returns {string} Empty unless it was chosen. */
export function chosen(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** @param {Record<string, string>} changes An empty value undoes a choice. @param {string} [section] @returns {string} */
export function urlWith(changes, section) {
  const choices = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  return `?${choices}${section ? `#${section}` : ""}`;
}

/**
 * Ties the page's links and named inputs to the URL.
 * @param {() => void} changed Called now, and after each change.
 */
export function followURL(changed) {
  const inputs = /** @type {NodeListOf<HTMLInputElement | HTMLSelectElement>} */ (document.querySelectorAll("input[name], select[name]"));
  const panels = document.querySelectorAll("details");
  /** The input that made the latest step of the history. A word typed in it is one step. @type {EventTarget | null} */
  let typing = null;

  const restore = () => {
    typing = null;
    for (const input of inputs) input.value = chosen(input.name) || (input.dataset.default ?? "");
    for (const panel of panels) panel.open = chosen(panel.dataset.name ?? "") !== "";
    changed();
  };
  /** @param {Record<string, string>} changes @param {EventTarget | null} [typedIn] */
  const choose = (changes, typedIn = null) => {
    if (Object.entries(changes).some(([name, value]) => value !== chosen(name))) {
      history[typedIn && typedIn === typing ? "replaceState" : "pushState"](null, "", urlWith(changes));
      typing = typedIn;
    }
    changed();
  };

  for (const input of inputs) {
    const { form } = input;
    if (!form) input.oninput = () => choose({ [input.name]: input.value.trim() }, input.type === "search" ? input : null);
    else {
      form.onsubmit = (event) => {
        event.preventDefault();
        choose(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])));
      };
    }
  }
  for (const panel of panels) panel.ontoggle = () => choose({ [panel.dataset.name ?? ""]: panel.open ? "open" : "" });
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
    if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.href !== location.href) history.pushState(null, "", link.href);
    restore();
    if (link.hash) document.getElementById(link.hash.slice(1))?.scrollIntoView();
  });
  addEventListener("popstate", restore);
  restore();
}
