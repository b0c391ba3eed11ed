// The space bar stops the rig wherever the focus is, and never presses the button that has it.
for (const type of ["keydown", "keyup"]) {
  addEventListener(
    type,
    (event) => {
      if (event.code !== "Space") return;
      event.preventDefault();
      event.stopImmediatePropagation();
      if (type === "keydown" && !event.repeat) document.querySelector(".stop").click();
    },
    { capture: true },
  );
}
