// The share popover, whose forms are sent without leaving the page.
"use strict";

async function submitInPlace(form, panel) {
  const { ok, content } = await fragment(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  find(".problem", panel)?.remove();
  if (!ok) return panel.append(content);
  panel.replaceChildren(content);
  for (const source of findAll("[data-mirror]", panel)) find(source.dataset.mirror).innerHTML = source.innerHTML;
  (find("[autofocus]", panel) ?? find("button", panel)).focus();
}

document.addEventListener("submit", (event) => {
  const panel = event.target.closest("#share");
  if (!panel || event.defaultPrevented) return;
  event.preventDefault();
  submitInPlace(event.target, panel);
});
