// Keeping the keyboard with the board while the reader is in it.

// Jupyter would take "d d" on a button as an order to delete the cell. It listens on the document, and looks for
// this mark on the focused element itself. Saving the notebook is left to it.
export function claimKeys(root) {
  function mark({ target, key, ctrlKey, metaKey }) {
    const saves = (ctrlKey || metaKey) && key === "s";
    if (root.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", !saves);
  }

  // JupyterLab cancels this event anywhere in a cell, and then Enter neither starts a line nor submits a form.
  const keepEnter = (event) => event.inputType === "insertLineBreak" && event.stopPropagation();

  root.addEventListener("beforeinput", keepEnter, true);
  window.addEventListener("keydown", mark, true);
  return () => window.removeEventListener("keydown", mark, true);
}

// A button often goes once it has done its job, and the focus would fall out of the board with it.
export function keepingFocus(root, change) {
  const focused = document.activeElement;
  const had = root.contains(focused);
  change();
  if (!had || (root.contains(document.activeElement) && !document.activeElement.disabled)) return;
  const usable = focused.isConnected && !focused.disabled && !focused.closest("[inert]");
  (usable ? focused : (root.querySelector("[role=dialog]") ?? root)).focus({ preventScroll: true });
}
