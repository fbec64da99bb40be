// A session's events. A placeholder stands for those that are not on the page yet.
"use strict";

const whenSeen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => load(entry.target)),
  { rootMargin: "600px" },
);

async function load(placeholder) {
  if (placeholder.ariaBusy) return;
  placeholder.ariaBusy = "true";
  const { ok, content } = await fragment(placeholder.dataset.load);
  placeholder.ariaBusy = null;
  if (!ok) return placeholder.replaceChildren(content);
  whenSeen.unobserve(placeholder);
  const further = findAll("[data-when-seen]", content);
  placeholder.replaceWith(content);
  further.forEach((element) => whenSeen.observe(element));
}

function followLive(transcript) {
  let stream, source;
  let loading = Promise.resolve();
  async function loadNewEvents() {
    const wasAtEnd = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 40;
    await Promise.all(findAll("[data-end]", transcript).map(load));
    if (wasAtEnd) scrollTo(0, document.body.scrollHeight);
  }
  function connect() {
    source = new EventSource(transcript.dataset.live);
    source.addEventListener("progress", (message) => {
      const progress = JSON.parse(message.data);
      if (stream && stream !== progress.stream) return location.reload(); // the transcript was rewritten
      stream = progress.stream;
      loading = loading.then(loadNewEvents);
    });
    source.addEventListener("revoked", () => {
      source.close();
      document.title = "Kapacitor";
      find("main").innerHTML = '<div class="empty card" role="alert"><h2>You no longer have access to this session</h2><p>It was hidden, unshared or deleted, or you were signed out. <a href="/">Go to sessions</a></p></div>';
    });
    // A refused connection is not retried by the browser: access ended while we were away, or the server is busy.
    source.addEventListener("error", async () => {
      if (source.readyState !== EventSource.CLOSED) return;
      const status = await fetch(location.pathname, { headers: { "X-Fragment": "1" } }).then((response) => response.status, () => 0);
      if (status === 401 || status === 404) source.dispatchEvent(new Event("revoked"));
      else setTimeout(() => source.readyState === EventSource.CLOSED && !document.hidden && connect(), 5000);
    });
  }
  // Browsers allow a site six connections, so a tab in the background gives its own up.
  document.addEventListener("visibilitychange", () => {
    source.close();
    if (!document.hidden && transcript.isConnected) connect();
  });
  connect();
}

document.addEventListener("click", (event) => {
  const placeholder = event.target.closest("[data-load]");
  if (!placeholder) return;
  event.preventDefault();
  load(placeholder);
});

findAll("[data-when-seen]").forEach((element) => whenSeen.observe(element));
findAll("[data-live]").forEach(followLive);
