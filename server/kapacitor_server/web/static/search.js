// Searching as you type, and moving through the results.
"use strict";

function searchAsYouType(form) {
  let timer, request;
  async function search() {
    request?.abort();
    request = new AbortController();
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const url = form.getAttribute("action") + (query.size ? `?${query}` : "");
    const { aborted, content } = await fragment(url, { signal: request.signal });
    if (aborted) return;
    find(form.dataset.liveResults).replaceChildren(content);
    history.replaceState(null, "", url);
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, 150);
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
