// The reader's place on a page. It goes by the rows and entries in view, since new ones push those down.

// landmarks returns the innermost elements that have a key, each under a name that is unique on the page.
function landmarks() {
  const nameOf = element => (element ? `${nameOf(element.parentElement.closest("[data-key]"))}/${element.dataset.key}` : "");
  return [...document.querySelectorAll("[data-key]:not(:has([data-key]))")].map(element => [nameOf(element), element.getBoundingClientRect()]);
}

export function currentPlace() {
  if (scrollY <= 0) return { y: scrollY }; // at the top, new entries should come into view
  const inView = landmarks().filter(([, box]) => box.bottom > 0 && box.top < innerHeight);
  return { y: scrollY, inView: Object.fromEntries(inView.map(([name, box]) => [name, box.top])) };
}

// returnTo follows the median of the landmarks, and so not a row that is sorted elsewhere now.
export function returnTo({ y, inView = {} }) {
  const moves = landmarks().filter(([name]) => name in inView).map(([name, box]) => box.top - inView[name]).sort((a, b) => a - b);
  const move = moves[(moves.length - 1) >> 1] ?? y - scrollY;
  // Even a scroll by nothing would stop one that the reader has begun.
  if (Math.abs(move) >= 1) scrollBy(0, move);
}
