// Without this script, and on paper, every step is shown.
const steps = [...document.querySelectorAll(".step")];
const [back, next, all, count] = document.querySelector("nav").children;
const fewest = document.querySelector(".given") ? 0 : 1;
let shown = fewest;

function show(wanted, follow = true) {
  shown = Math.max(fewest, Math.min(wanted, steps.length));
  steps.forEach((step, index) => step.classList.toggle("later", index >= shown));
  for (const group of document.querySelectorAll("section, .display")) {
    group.classList.toggle("later", !group.querySelector(".given, .step:not(.later)"));
  }
  back.disabled = shown === fewest;
  next.disabled = shown === steps.length;
  all.textContent = next.disabled ? "Start again" : "Show all";
  count.value = `${shown} / ${steps.length}`;
  if (follow) steps[shown - 1]?.scrollIntoView({ block: "nearest" });
}

if (steps.length) {
  back.onclick = () => show(shown - 1);
  next.onclick = () => show(shown + 1);
  all.onclick = () => (next.disabled ? show(0) : show(steps.length, false));
  // A lecturer's clicker sends the page keys.
  const moves = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1 };
  document.onkeydown = (event) => {
    const isPaging = event.key.startsWith("Page") && next.disabled;
    if (event.key in moves && !isPaging && !(event.altKey || event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      show(shown + moves[event.key]);
    }
  };
  document.querySelector("nav").hidden = false;
  show(shown, false);
}
