// The page for selecting many sessions.
"use strict";

function watchSelection(form) {
  const boxes = findAll("[name=session_id]", form);
  const { all_matching: allMatching, change, recipient, include_private: includePrivate } = form.elements;

  function showState() {
    const unticked = boxes.filter((box) => !box.checked);
    const selected = (allMatching.checked ? Number(form.dataset.total) : boxes.length) - unticked.length;
    form.elements.left_out.value = unticked.map((box) => box.value).join(" ");
    find("[data-selected]", form).textContent = `${selected.toLocaleString("en")} selected`;
    recipient.hidden = change.value === "hide" || change.value === "unhide";
    recipient.options[0].textContent = change.value === "unshare" ? "Everyone: make them private" : "With whom?";
    includePrivate.closest("label").hidden = change.value !== "share";
  }

  form.addEventListener("change", ({ target }) => {
    if (target === allMatching) for (const box of boxes) box.checked = allMatching.checked;
    showState();
  });
  addEventListener("pageshow", showState); // going back restores the ticks
  showState();
}

if (find("#selection")) watchSelection(find("#selection"));

// Dates wait for the button, because a date control reports a change while its year is still being typed.
find("#selection-filters")?.addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.requestSubmit();
});
