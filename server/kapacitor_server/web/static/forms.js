// What holds for every form: it is sent once, and a mistake is shown beside its field, with all that was typed.
"use strict";

// A double click's second click may land on the button that has taken the first one's place.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button?.form && button.type === "submit") event.preventDefault();
}, true);

document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) event.preventDefault();
}, true);

// This listens on the window, so that a script which sends its own forms comes first.
window.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  sendForm(event.target, event.submitter);
});

// A page that Back restores from memory must take its forms again.
window.addEventListener("pageshow", () => findAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

async function sendForm(form, button) {
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  const request = { method: "POST", body: new URLSearchParams(new FormData(form, button)), headers: { "X-Form": "1" } };
  form.ariaBusy = "true";
  clearProblems();
  try {
    const response = await fetch(address, request);
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.headers.has("X-Location")) return goTo(response.headers.get("X-Location"), form);
    if (response.ok) return showPage(answer, form);
    const problem = find(".problem", answer);
    showProblem(form, problem?.textContent ?? "The server is not available. Try again shortly.", problem?.dataset.field);
  } catch {
    showProblem(form, "The server did not answer. Check your connection and try again.");
  }
  form.ariaBusy = null;
}

function goTo(address, form) {
  const target = new URL(address, location.href);
  if (target.href.split("#")[0] !== location.href.split("#")[0]) return location.assign(target);
  // Going to this same page would at most scroll it.
  form.reset();
  history.replaceState(history.state, "", target);
  location.reload();
}

// The pages that forms were answered with, and those that they replaced. Each has an entry in the history.
const formPages = [];

// The address stays that of the form's page, so a reload sends nothing again.
function showPage(answer, form) {
  // If Back brings this form up again, sending it is a new request.
  form.elements._form_id.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const current = history.state?.formPage ?? 0;
  formPages[current] = { title: document.title, body: document.body };
  formPages[current + 1] = { title: answer.title, body: answer.body };
  history.pushState({ formPage: current + 1 }, "");
  display(formPages[current + 1]);
  showLocalTimes(document);
  scrollTo(0, 0);
  const news = find("main [role=status]") ?? find("main");
  news.tabIndex = -1;
  news.focus();
  form.ariaBusy = null;
}

function display({ title, body }) {
  document.title = title;
  if (body !== document.body) document.body.replaceWith(body);
}

window.addEventListener("popstate", () => {
  const page = formPages[history.state?.formPage ?? 0];
  if (page) display(page);
});

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-back]") || !formPages.length) return;
  event.preventDefault();
  history.back();
});

function clearProblems() {
  findAll(".form-problem").forEach((problem) => problem.remove());
  for (const input of findAll("[aria-invalid]")) {
    input.ariaInvalid = null;
    input.removeAttribute("aria-errormessage");
  }
}

function showProblem(form, message, fieldName) {
  const problem = Object.assign(document.createElement("p"), { id: "form-problem", role: "alert", textContent: message });
  problem.className = "problem form-problem";
  const fields = findAll("input:not([type=hidden]), select, textarea", form);
  const field = fields.find((input) => input.name === fieldName);
  if (!field) {
    form.append(problem);
    return problem.scrollIntoView({ block: "nearest" });
  }
  // In a row of controls, the message goes under the row.
  const row = field.closest(".inline");
  if (row && form.contains(row)) row.append(problem);
  else (field.closest("label") ?? field).after(problem);
  field.ariaInvalid = "true";
  field.setAttribute("aria-errormessage", problem.id);
  field.focus();
}
