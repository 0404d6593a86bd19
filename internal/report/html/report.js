"use strict";
// The page is whole without this. It adds the search, and prints folded parts in older browsers.
const search = document.getElementById("search");
const checks = [...document.querySelectorAll(".check")];
let texts;
// The page on a supervised run may have no checks.
if (search) document.getElementById("searching").hidden = false;
search?.addEventListener("input", () => {
  texts ??= checks.map((check) => check.textContent.toLowerCase());
  const words = search.value.toLowerCase().split(/\s+/);
  checks.forEach((check, i) => check.classList.toggle("unmatched", !words.every((word) => texts[i].includes(word))));
});

// A check that a link led to is exempt from the filters, until one is used again.
document.querySelector(".filters")?.addEventListener("input", (event) => {
  if (!document.querySelector(".check:target")) return;
  const top = scrollY;
  location.replace("#checks");
  event.target.focus();
  scrollTo(0, top);
});

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)));
