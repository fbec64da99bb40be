// The share popover, which is fetched afresh when it opens, and whose forms are sent without leaving the page.
"use strict";

function watchSharePopover(panel) {
  let isSending = false;
  let latestRequest = 0;

  // Resolves to null if a later request has overtaken this one.
  async function ask(url, options) {
    const request = ++latestRequest;
    panel.ariaBusy = "true";
    const answer = await fragment(url, options);
    if (request !== latestRequest) return null;
    panel.ariaBusy = "false";
    find(".problem", panel)?.remove();
    find("[aria-invalid]", panel)?.removeAttribute("aria-invalid");
    return answer;
  }

  function show(content) {
    panel.replaceChildren(content);
    for (const source of findAll("[data-mirror]", panel)) find(source.dataset.mirror).innerHTML = source.innerHTML;
    (find("[autofocus]", panel) ?? find("button", panel)).focus();
  }

  function showProblem(content, form) {
    const problem = Object.assign(document.createElement("p"), { id: "share-problem", className: "problem", role: "alert" });
    problem.textContent = content.textContent.trim();
    const field = form && find("[list]", form);
    if (field) {
      field.ariaInvalid = "true";
      field.setAttribute("aria-describedby", problem.id);
      form.append(problem);
      field.focus();
    } else {
      (form?.closest("li, .share-actions") ?? panel).append(problem);
    }
  }

  // A row whose access has ended keeps its place until the popover is next opened. Otherwise the next row would slide
  // under the pointer, and a second click would remove that person too.
  function keepRowsInPlace(content) {
    const list = find(".people", content);
    const remaining = findAll("[data-recipient]", list).map((row) => row.dataset.recipient);
    findAll(".people > li", panel).forEach((row, place) => {
      if (!row.dataset.recipient || remaining.includes(row.dataset.recipient)) return;
      const removed = row.cloneNode(true);
      removed.classList.add("removed");
      const button = find("button", removed);
      Object.assign(button, { textContent: "Removed", disabled: true, ariaLabel: null });
      list.insertBefore(removed, list.children[place] ?? null);
    });
  }

  async function refresh() {
    if (isSending) return; // its answer brings the present state
    const answer = await ask(find("form", panel).action);
    if (!answer) return;
    if (!answer.ok) return showProblem(answer.content);
    if (answer.content.textContent.trim() === panel.textContent.trim()) return;
    const typed = find("[list]", panel)?.value ?? "";
    const field = find("[list]", answer.content);
    if (field) field.value = typed;
    show(answer.content);
  }

  async function send(form) {
    isSending = true;
    const addFormHeight = find("form:has([list])", panel)?.offsetHeight;
    const answer = await ask(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    isSending = false;
    if (!answer.ok) return showProblem(answer.content, form);
    keepRowsInPlace(answer.content);
    // Nor may the rows move up into the room that an error message had above them.
    const addForm = find("form:has([list])", answer.content);
    if (addForm && form.closest(".people")) addForm.style.minHeight = `${addFormHeight}px`;
    show(answer.content);
  }

  panel.addEventListener("beforetoggle", (event) => event.newState === "open" && refresh());

  // By the second click of a double click, another button may be in the same place, as Unhide is in that of Hide.
  panel.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
  });

  panel.addEventListener("submit", (event) => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    if (!isSending) send(event.target);
  });
}

if (find("#share")) watchSharePopover(find("#share"));
