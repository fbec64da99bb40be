// Searching as you type, and moving through the results.
"use strict";

function searchAsYouType(form) {
  const results = find(form.dataset.liveResults);
  let timer, request;
  let shown = addressOfForm();

  function addressOfForm() {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    return form.getAttribute("action") + (query.size ? `?${query}` : "");
  }

  async function show(url) {
    clearTimeout(timer);
    request?.abort();
    request = new AbortController();
    const { ok, aborted, content } = await fragment(url, { signal: request.signal });
    if (aborted) return;
    replaceResults(content);
    shown = ok ? addressOfForm() : null;
    history.replaceState(history.state, "", url);
  }

  // Whoever has moved into the list stays at the same position in the new one.
  function replaceResults(content) {
    const hadFocus = results.contains(document.activeElement);
    const position = Math.max(findAll("a.row", results).indexOf(document.activeElement), 0);
    results.replaceChildren(content);
    if (!hadFocus) return;
    const rows = findAll("a.row", results);
    (rows[position] ?? rows.at(-1) ?? find("[type=search]", form)).focus({ preventScroll: position < rows.length });
  }

  form.addEventListener("input", () => {
    clearTimeout(timer);
    request?.abort(); // Its answer would no longer fit the controls.
    timer = setTimeout(() => show(addressOfForm()), 150);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    show(addressOfForm());
  });
  // A browser may bring the page back as it was left, before the answer to the last change had come.
  addEventListener("pageshow", (event) => {
    if (event.persisted && shown !== addressOfForm()) show(addressOfForm());
  });
  // A browser's first page is made before the server knows its time zone.
  if (results.dataset.zone && results.dataset.zone !== timeZone) show(location.pathname + location.search);

  let lastRow = -1;
  results.addEventListener("click", (event) => (lastRow = findAll("a.row", results).indexOf(event.target.closest("a.row"))));
  keepPlace("results", {
    describe: () => ({ row: lastRow, top: scrollY, open: findAll("details", form).map((details) => details.open) }),
    restore({ row, top, open }) {
      findAll("details", form).forEach((details, number) => (details.open = open[number]));
      lastRow = row;
      findAll("a.row", results)[row]?.focus({ preventScroll: true });
      scrollTo(0, top);
    },
  });
}

// "/" goes to the search box; the arrows, or j and k, move through results.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const box = find("[type=search]");
  const isTyping = event.target.matches("input, textarea, select");
  const step = { ArrowDown: 1, ArrowUp: -1, ...(isTyping ? {} : { j: 1, k: -1 }) }[event.key];
  if (event.key === "/" && !isTyping) {
    event.preventDefault();
    box ? box.select() : location.assign("/");
    box?.focus();
  } else if (step && box && (event.target === box || event.target.matches(".row") || event.key.length === 1)) {
    const stops = [box, ...findAll("a.row")];
    event.preventDefault();
    stops[Math.max(stops.indexOf(event.target), 0) + step]?.focus();
  }
});

findAll("[data-live-results]").forEach(searchAsYouType);
