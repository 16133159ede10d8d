// Labels come from users' files, so they are only ever added as text.
function showKey(element, entries) {
  element.replaceChildren(...entries.map(([label, colour]) => {
    const entry = document.createElement("span"), dot = document.createElement("i");
    dot.className = "dot";
    dot.style.background = colour;
    entry.append(dot, label);
    return entry;
  }));
}
