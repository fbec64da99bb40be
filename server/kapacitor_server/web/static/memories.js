// Counts a memory's text as the server does. `maxlength` alone counts an emoji twice, and cuts a long paste in silence.
"use strict";

function countCharacters(textarea) {
  const limit = textarea.maxLength;
  const counter = textarea.form.querySelector("[data-length]");
  textarea.removeAttribute("maxlength");
  function count() {
    const length = [...textarea.value.trim()].length;
    const isTooLong = length > limit && textarea.value !== textarea.defaultValue;
    const [shownLength, shownLimit] = [length, limit].map((number) => number.toLocaleString("en"));
    counter.textContent = `${shownLength} of ${shownLimit}`;
    counter.classList.toggle("muted", !isTooLong);
    counter.classList.toggle("danger", isTooLong);
    textarea.setCustomValidity(isTooLong ? `This text is ${shownLength} characters long, and the limit is ${shownLimit}. Shorten it.` : "");
  }
  textarea.addEventListener("input", count);
  count();
}

document.querySelectorAll(".memory textarea").forEach(countCharacters);
