// Brings the reader back to their place after Back, Forward or a reload.
// Pages are never cached, and a browser cannot restore what a script had loaded or focused.
"use strict";

// Two visits to one address each have their own place, so the history entry gets a name.
function nameThisVisit() {
  if (!history.state?.visit) history.replaceState({ ...history.state, visit: String(Math.random()) }, "");
}

// `describe` gives the place as the page is left, and `restore` gets it back. On a new visit, `arrive` runs instead.
function keepPlace(name, { describe, restore, arrive }) {
  const key = () => `place ${name} ${history.state?.visit}`;
  nameThisVisit();
  // By the time that the page is left, `history.state` may be that of the next one.
  let current = key();
  let isRestoring = true;
  addEventListener("hashchange", () => {
    nameThisVisit();
    current = key();
  });
  addEventListener("pagehide", () => {
    if (!isRestoring) sessionStorage.setItem(current, JSON.stringify(describe()));
  });
  addEventListener("pageshow", async (event) => {
    if (event.persisted) return; // The browser kept the whole page.
    const place = JSON.parse(sessionStorage.getItem(current));
    await (place ? restore(place) : arrive?.());
    isRestoring = false;
  });
}
