// Without this script the browser shows the same text, late and not on a touch screen.
const tip = document.getElementById("tip");
for (const title of document.querySelectorAll(".mark > title")) {
  title.parentNode.setAttribute("aria-label", title.textContent);
  title.remove();
}
for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => {
    const mark = event.target.closest?.(".mark");
    tip.hidden = !mark;
    if (!mark) return;
    tip.textContent = mark.getAttribute("aria-label");
    tip.style.left = "0";
    const { width, height } = tip.getBoundingClientRect();
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - width - 20))}px`;
    tip.style.top = `${event.clientY > height + 16 ? event.clientY - height - 12 : event.clientY + 20}px`;
  });
}
document.addEventListener("scroll", () => (tip.hidden = true));
