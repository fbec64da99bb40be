// Lets a person read the password that they are choosing, so it need not be typed twice.
"use strict";

document.addEventListener("change", (event) => {
  const fieldName = event.target.dataset.reveal;
  if (fieldName) event.target.form.elements[fieldName].type = event.target.checked ? "text" : "password";
});
