// What every page uses. The other scripts load after this one.
"use strict";

const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

const NO_ANSWER = '<p class="problem" role="alert">The server did not answer. Check your connection and try again.</p>';
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

// The server's HTML for part of a page. An error comes as a message to show in its place.
async function fragment(url, options = {}) {
  const template = document.createElement("template");
  try {
    const response = await fetch(url, { ...options, headers: { "X-Fragment": "1" } });
    template.innerHTML = await response.text();
    const isFromProxy = response.status >= 500 && !find(".problem", template.content);
    if (isFromProxy) template.innerHTML = NO_ANSWER;
    showLocalTimes(template.content);
    return { ok: response.ok, status: response.status, content: template.content };
  } catch (error) {
    template.innerHTML = NO_ANSWER;
    return { ok: false, aborted: error.name === "AbortError", content: template.content };
  }
}

// The server writes times and their days in UTC. An age, such as "3 h ago", is the same in every zone.
function showLocalTimes(root) {
  for (const time of findAll("time[datetime*=T]", root)) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    if ("clock" in time.dataset) {
      time.textContent = date.toLocaleTimeString([], { timeStyle: "short" });
    } else if (/^\d+ \w{3} \d+$/.test(time.textContent)) {
      time.textContent = `${date.getDate()} ${MONTHS[date.getMonth()]} ${date.getFullYear()}`;
    }
  }
}

async function copy(button) {
  const text = button.textContent;
  if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy); // not offered over plain HTTP
  await navigator.clipboard.writeText(button.dataset.copy);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = text), 1500);
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-copy], [data-toggle-theme]");
  if (!target) return;
  event.preventDefault();
  if (target.dataset.copy) copy(target);
  else toggleTheme();
});

// Popovers open under their button.
document.addEventListener("beforetoggle", (event) => {
  const button = event.target.popover && find(`[popovertarget="${event.target.id}"]`);
  if (!button || event.newState !== "open" || event.target.classList.contains("centred")) return;
  const box = button.getBoundingClientRect();
  event.target.style.top = `${box.bottom + scrollY + 6}px`;
  event.target.style.right = `${innerWidth < 720 ? 12 : document.documentElement.clientWidth - box.right}px`;
}, true);

showLocalTimes(document);

// The server counts days in the browser's time zone.
document.cookie = `kapacitor_zone=${timeZone}; path=/; max-age=31536000; samesite=lax`;
