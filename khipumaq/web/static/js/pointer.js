// What the mouse has done, where that changes the meaning of the next click or key.

let clicked = null;
let firstClicked = null;

/** Whether a control has the focus only because it was clicked. */
export const wasClicked = (control) => control.contains(clicked);
export const noteClicked = (control) => (clicked = control);

addEventListener("pointerdown", ({ target }) => noteClicked(target), true);
addEventListener("focusin", ({ target }) => wasClicked(target) || noteClicked(null), true);

// The second half of a double click would undo a toggle, or hit whatever has moved under it.
addEventListener(
  "click",
  (event) => {
    const control = event.target.closest("a, button, summary, .card");
    if (event.detail < 2) firstClicked = control;
    else if (control && (control !== firstClicked || control.matches("[aria-pressed], summary"))) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);
