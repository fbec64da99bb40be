// A session's events. A placeholder stands for those that are not on the page yet.
"use strict";

const PATIENCE_MS = 30_000;
const loads = new WeakMap();

const whenSeen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => load(entry.target)),
  { rootMargin: "600px" },
);

const loadWhenSeen = (root) => findAll("[data-when-seen]", root).forEach((element) => whenSeen.observe(element));
const earlierPlaceholder = (list) => find(":scope > [data-until]", list);
const laterPlaceholder = (list) => find(":scope > [data-from]", list);

// Resolves to whether the events came. Asking again meanwhile joins the request that is under way.
function load(placeholder) {
  if (!loads.has(placeholder)) loads.set(placeholder, fetchEvents(placeholder).finally(() => loads.delete(placeholder)));
  return loads.get(placeholder);
}

async function fetchEvents(placeholder) {
  const list = placeholder.parentElement;
  if (!list) return true; // Its events have already taken its place.
  placeholder.ariaBusy = "true";
  const { ok, content } = await fragment(placeholder.dataset.load, { signal: AbortSignal.timeout(PATIENCE_MS) });
  placeholder.ariaBusy = null;
  if (!ok) {
    placeholder.replaceChildren(content, "Try again");
    return false;
  }
  whenSeen.unobserve(placeholder);
  const hadFocus = placeholder === document.activeElement;
  const nearest = findAll(".permalink", content).at("until" in placeholder.dataset ? -1 : 0);
  placeholder.replaceWith(content);
  joinResultsToCalls(list);
  loadWhenSeen(list);
  if (hadFocus) (nearest?.closest("details")?.firstElementChild ?? nearest)?.focus({ preventScroll: true });
  list.dispatchEvent(new Event("eventsloaded", { bubbles: true }));
  return true;
}

// A result that came apart from its call moves into it, as if they had come together.
function joinResultsToCalls(list) {
  for (const step of findAll(":scope > [data-result-of]", list)) {
    const call = document.getElementById(step.dataset.resultOf);
    if (!call) continue;
    const [summary, ...body] = step.children;
    const failed = find(".badge.failed", summary);
    if (failed && !find("summary .badge.failed", call)) find("summary .permalink", call).before(failed);
    const label = Object.assign(document.createElement("p"), { className: "inline eyebrow" });
    label.append("Result ", find(".permalink", summary));
    const result = Object.assign(document.createElement("div"), { id: step.id, className: "result" });
    result.append(label, ...body);
    call.append(result);
    call.open ||= step.open;
    if (step.classList.contains("chosen")) call.classList.add("chosen");
    step.remove();
  }
}

// The place is the first event in view, with what had been loaded and opened.
function describePlace() {
  if (!find("#transcript")) return null; // Access has ended.
  const isInView = (element) => element.checkVisibility() && element.getBoundingClientRect().bottom > 0;
  const events = findAll(".events > [id]:not(.subagent[open])");
  const anchor = find("#transcript").getBoundingClientRect().top < 0 ? events.find(isInView) : null;
  return {
    lists: findAll(".events").map((list) => ({
      agent: list.dataset.agent,
      start: Number(earlierPlaceholder(list)?.dataset.until ?? 0),
      end: Number(laterPlaceholder(list)?.dataset.from ?? 0),
    })),
    open: findAll("main details[open]").map((details) => details.id),
    anchor: anchor?.id,
    anchorTop: anchor?.getBoundingClientRect().top,
    top: scrollY,
  };
}

async function restorePlace({ lists, open, anchor, anchorTop, top }) {
  let hasMoved = false;
  for (const type of ["wheel", "touchmove", "keydown"]) addEventListener(type, () => (hasMoved = true), { once: true });
  for (const { agent, start, end } of lists) {
    const list = findAll(".events").find((each) => each.dataset.agent === agent);
    if (list) await loadRange(list, start, end);
  }
  if (hasMoved) return;
  for (const details of findAll("main details[id]")) details.open = open.includes(details.id);
  const element = anchor && document.getElementById(anchor);
  if (element) scrollBy(0, element.getBoundingClientRect().top - anchorTop);
  else scrollTo(0, top);
}

async function loadRange(list, start, end) {
  while (Number(earlierPlaceholder(list)?.dataset.until) > start) {
    if (!(await load(earlierPlaceholder(list)))) return;
  }
  // A rewritten transcript may end sooner than it did.
  while (laterPlaceholder(list)?.matches(":not([data-end])") && Number(laterPlaceholder(list).dataset.from) < end) {
    if (!(await load(laterPlaceholder(list)))) return;
  }
}

function showHit() {
  find("mark.hit")?.scrollIntoView({ block: "center", inline: "nearest" });
}

document.addEventListener("click", (event) => {
  const placeholder = event.target.closest("[data-load]");
  if (!placeholder) return;
  event.preventDefault();
  load(placeholder);
});

loadWhenSeen(document);
if (find("#transcript")) keepPlace("transcript", { describe: describePlace, restore: restorePlace, arrive: showHit });
