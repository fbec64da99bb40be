// What every page uses. The other scripts load after this one.
"use strict";

const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

// The server's HTML for part of a page. An error comes as a message to show in its place.
async function fragment(url, options = {}) {
  const template = document.createElement("template");
  try {
    const response = await fetch(url, { ...options, headers: { "X-Fragment": "1" } });
    template.innerHTML = await response.text();
    showLocalTimes(template.content);
    return { ok: response.ok, content: template.content };
  } catch (error) {
    template.innerHTML = '<p class="problem" role="alert">The server did not answer. Check your connection and try again.</p>';
    return { ok: false, aborted: error.name === "AbortError", content: template.content };
  }
}

function showLocalTimes(root) {
  for (const time of findAll("time", root)) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    if ("clock" in time.dataset) time.textContent = date.toLocaleTimeString([], { timeStyle: "short" });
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
document.cookie = `kapacitor_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;
