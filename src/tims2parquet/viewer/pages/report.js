const colourings = JSON.parse(document.getElementById("colourings").textContent);
const chooser = document.getElementById("color-by");

function openRun(number) {
  const section = document.getElementById(`run-${number}`);
  if (section) {
    section.open = true;
    section.scrollIntoView();
  }
}

function recolour() {
  const colouring = colourings[chooser.value];
  showKey(document.getElementById("key"), colouring.key);
  for (const model of Bokeh.documents[0]?.all_models ?? []) {
    if (model.tags.includes("runs")) {
      model.data = {...model.data, colour: model.data.number.map((n) => colouring.runs[n])};
    }
  }
}

for (const link of document.querySelectorAll("a[data-run]")) {
  link.onclick = () => openRun(link.dataset.run);
}
chooser.onchange = recolour;
recolour();
