// Keeps a session's page up to date. The stream brings only counts, and the page fetches what they say is new.
"use strict";

const LONGEST_PAUSE_MS = 15_000;

function followLive(transcript) {
  // The counts that the server last sent, and those that the parts around the events stand for.
  let latest = transcript.dataset.progress;
  let shown = latest;
  let subagents = [];
  let source, retry;
  let isConnected = true;
  let isCatchingUp = false;
  let failures = 0;

  const streams = () => JSON.parse(latest).streams;
  const eventsNotShown = (placeholder) => streams()[placeholder.parentElement.dataset.agent]?.events - placeholder.dataset.from;
  const endsWithNews = () => findAll("[data-end]", transcript).filter((end) => eventsNotShown(end) > 0);
  const sayIfBehind = () => (find("#behind", transcript).hidden = isConnected && !failures);

  async function catchUp() {
    if (isCatchingUp || !transcript.isConnected) return;
    clearTimeout(retry);
    isCatchingUp = true;
    let ok = true;
    while (ok && (shown !== latest || endsWithNews().length)) {
      const wasAtEnd = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 40;
      const outcomes = await Promise.all([...endsWithNews().map(loadNewEvents), refreshOverview()]);
      ok = outcomes.every(Boolean);
      if (wasAtEnd) scrollTo(0, document.body.scrollHeight);
    }
    isCatchingUp = false;
    failures = ok ? 0 : failures + 1;
    if (!ok) retry = setTimeout(catchUp, Math.min(1000 * 2 ** (failures - 1), LONGEST_PAUSE_MS));
    sayIfBehind();
  }

  // An answer with nothing new counts as a failure, or it would be asked for again without a pause.
  async function loadNewEvents(end) {
    const list = end.parentElement;
    return (await load(end)) && laterPlaceholder(list).dataset.from !== end.dataset.from;
  }

  async function refreshOverview() {
    const wanted = latest;
    if (shown === wanted) return true;
    const { ok, content } = await fragment(location.pathname + location.search, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!ok || !transcript.isConnected) return false;
    find("h1").textContent = find("h1", content).textContent;
    document.title = `${find("h1").textContent} · Kapacitor`;
    findAll("[data-refreshed]", content).forEach(replacePart);
    subagents = findAll(".subagent", content);
    placeSubagents();
    for (const more of findAll("[data-when-seen]:not([data-from='0'])", transcript)) {
      const count = eventsNotShown(more);
      if (count > 1 && !find(".problem", more)) more.textContent = `Show ${count.toLocaleString("en")} more events`;
    }
    shown = wanted;
    return true;
  }

  function placeSubagents() {
    for (const fresh of subagents) {
      const known = document.getElementById(fresh.id);
      if (known) find("summary", known).innerHTML = find("summary", fresh).innerHTML;
      else document.getElementById(fresh.dataset.startedBy)?.after(fresh.cloneNode(true));
    }
    subagents = subagents.filter((fresh) => !document.getElementById(fresh.id));
    loadWhenSeen(transcript);
  }

  function onProgress(message) {
    const before = streams();
    latest = message.data;
    const after = streams();
    const wasRewritten = Object.entries(before).some(([agent, { id }]) => after[agent]?.id !== id);
    if (wasRewritten) return location.reload();
    isConnected = true;
    catchUp();
  }

  function onRevoked() {
    source.close();
    document.title = "Kapacitor";
    find("main").innerHTML = '<div class="empty card" role="alert"><h2>You no longer have access to this session</h2><p>It was hidden, unshared or deleted, or you were signed out. <a href="/">Go to sessions</a></p></div>';
  }

  async function onError() {
    isConnected = false;
    sayIfBehind();
    if (source.readyState !== EventSource.CLOSED) return;
    // A refused connection is not retried by the browser: access ended while we were away, or the server is busy.
    const { status } = await fragment(location.pathname);
    if (status === 401 || status === 404) onRevoked();
    else setTimeout(() => source.readyState === EventSource.CLOSED && connect(), 5000);
  }

  function connect() {
    source?.close();
    // Browsers allow a site six connections, so a tab in the background gives its own up.
    if (document.hidden || !transcript.isConnected) return;
    source = new EventSource(transcript.dataset.live);
    source.addEventListener("progress", onProgress);
    source.addEventListener("revoked", onRevoked);
    source.addEventListener("error", onError);
  }

  // Events that were on their way as the session grew may already be behind.
  transcript.addEventListener("eventsloaded", () => {
    placeSubagents();
    if (!failures) catchUp();
  });
  document.addEventListener("visibilitychange", connect);
  connect();
}

// Replaces only the sections that differ, and keeps what the reader has opened, scrolled or focused.
function replacePart(fresh) {
  const part = document.getElementById(fresh.id);
  for (const details of findAll("details[id]", fresh)) details.open = document.getElementById(details.id)?.open ?? details.open;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const sections = [...fresh.children].map((section) => [...part.children].find((old) => old.isEqualNode(section)) ?? section);
  for (const old of [...part.children]) if (!sections.includes(old)) old.remove();
  sections.forEach((section, number) => part.children[number] === section || part.insertBefore(section, part.children[number] ?? null));
  if (focused && !focused.isConnected) {
    findAll(focused.localName, part).find((other) => other.textContent === focused.textContent)?.focus({ preventScroll: true });
  }
}

findAll("[data-live]").forEach(followLive);
