// The form's side of app/session.py. All decisions are made there.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const model = (name) => Bokeh.documents[0].get_model_by_name(name);
const runRows = all("#runs tbody tr");
let requests = 0, view = {}, noticeTimer;

function request(action, value = null) {
  model("requests").tags = [JSON.stringify({action, value, number: ++requests})];
}

function set(values) {
  request("set", Object.fromEntries(Object.entries(values).map(([k, v]) => [k, [v].flat()])));
}

function listen(name, receive) {
  const source = model(name), read = () => source.tags.length && receive(JSON.parse(source.tags[0]));
  source.properties.tags.change.connect(read);
  read();
}

function notify(text, stays = false) {
  Object.assign(one("#notice"), {textContent: text, hidden: false});
  clearTimeout(noticeTimer);
  if (!stays) noticeTimer = setTimeout(() => one("#notice").hidden = true, 3000 + 50 * text.length);
}

function save(name, blob) {
  const link = Object.assign(document.createElement("a"), {href: URL.createObjectURL(blob), download: name});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function savePicture(name) {
  const parts = (name == "heatmap" ? [name, "mobilogram"] : [name]).map(
    (each) => Bokeh.index.find_one(model(each)).export("png").canvas);
  const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
  const top = 26 * devicePixelRatio, key = all(`#${name} .key span`);
  canvas.width = parts.reduce((width, part) => width + part.width, 0);
  canvas.height = top + parts[0].height + top * Math.ceil(key.length / 3);
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  parts.reduce((left, part) => (pen.drawImage(part, left, top), left + part.width), 0);
  pen.font = `${top / 2}px system-ui, sans-serif`;
  pen.fillStyle = "black";
  const run = name == "chromatograms" || (name == "spectrum" && view.has_token) ? "" : `${view.run}: `;
  pen.fillText(run + one(`#${name} .caption`).textContent, top / 2, 0.7 * top);
  key.forEach((entry, k) => {
    pen.fillStyle = entry.firstChild.style.background;
    const line = Math.floor(k / 3) + 1.6;
    pen.fillText(entry.textContent, top / 2 + (k % 3) * canvas.width / 3, parts[0].height + line * top);
  });
  canvas.toBlob((blob) => save(`${name}.png`, blob));
}

function showView(next) {
  const before = view;
  view = next;
  const token = view.has_token ? `#${one("#token").value.trim()}` : "";
  history.replaceState(null, "", view.address + token);
  if (before.has_token && !view.has_token) one("#token").value = "";
  for (const input of all("input[name]")) {
    const value = view[input.name];
    if (input.type == "radio") input.checked = input.value == value;
    else if (input.type == "checkbox") input.checked = value;
    else if (value !== before[input.name]) input.value = value;
  }
  for (const row of runRows) {
    one("input", row).checked = view.runs.includes(row.dataset.run);
    row.ariaCurrent = row.dataset.run == view.run;
    if (row.dataset.run == view.run && view.run != before.run) row.scrollIntoView({block: "nearest"});
  }
  for (const panel of all(".panel")) panel.hidden = !view.panels.includes(panel.id);
  one("#traces").hidden = one("#chromatograms").hidden;
}

function showStatus(panel, status) {
  if (panel.id == "image" && status.run != panel.dataset.run) model("image").reset.emit();
  Object.assign(panel.dataset, {answers: status.answers, run: status.run});
  panel.ariaBusy = status.busy;
  Object.assign(one(".caption", panel), {textContent: status.caption ?? "", title: status.caption ?? ""});
  Object.assign(one(".message", panel), {textContent: status.message ?? "", hidden: !status.message});
  showKey(one(".key", panel), status.key ?? []);
}

function showMatches(matches) {
  const buttons = matches.map((match, number) => {
    const button = document.createElement("button"), details = document.createElement("span");
    const q = match.q_value == null ? "" : `, q = ${match.q_value.toPrecision(2)}`;
    details.textContent = `${match.run}, ${(match.rt / 60).toFixed(2)} min${q}`;
    button.append(`${match.peptide}/${match.charge ?? "?"}`, details);
    button.ariaCurrent = number == 0;
    button.onclick = () => {
      for (const each of buttons) each.ariaCurrent = each == button;
      request("match", number);
    };
    return button;
  });
  one("#matches").replaceChildren(...buttons.length ? buttons : ["Nothing matches. Try part of a sequence."]);
}

function showReply(reply) {
  if (reply.matches) showMatches(reply.matches);
  if (reply.notice) notify(reply.notice);
  if (reply.file) save(reply.file, new Blob([reply.text], {type: "text/csv"}));
  if (reply.token) {
    navigator.clipboard.writeText(reply.token).then(
      () => notify(`The token is on the clipboard.${reply.remark}`),
      () => {
        save("token.txt", new Blob([reply.token]));
        notify(`The browser did not allow copying, so the token is saved as a file.${reply.remark}`);
      });
  }
}

function tickedRuns() {
  return runRows.filter((row) => one("input", row).checked).map((row) => row.dataset.run);
}

function connectRuns() {
  for (const row of runRows) {
    const run = row.dataset.run;
    row.onclick = (event) => {
      if (event.target.type == "checkbox") set({runs: tickedRuns()});
      else set(view.runs?.includes(run) ? {run} : {run, runs: run});
    };
  }
  one("#all").onchange = (event) => {
    for (const row of runRows) one("input", row).checked = event.target.checked && !row.hidden;
    set({runs: tickedRuns()});
  };
  one("#filter").oninput = (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of runRows) {
      row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
    }
  };
}

function connect() {
  const token = location.hash.slice(1);
  listen("view", showView);
  listen("replies", showReply);
  for (const panel of all(".panel")) listen(panel.id, (status) => showStatus(panel, status));
  connectRuns();
  for (const input of all("input[name]")) {
    const implied = input.type == "text" ? {trace: "xic"} : {};
    input.onchange = () => set({
      ...implied, [input.name]: input.type == "checkbox" ? `${+input.checked}` : input.value,
    });
  }
  for (const button of all("[data-step]")) button.onclick = () => request("step", +button.dataset.step);
  for (const button of all("[data-table]")) button.onclick = () => request("table", button.dataset.table);
  for (const button of all("[data-picture]")) button.onclick = () => savePicture(button.dataset.picture);
  one("#search").onchange = (event) => request("search", event.target.value);
  one("#copy").onclick = () => request("token");
  one("#token").oninput = (event) => set({token: event.target.value});
  one("#unzoom").onclick = () => {
    model("image").reset.emit();
    request("unzoom");
  };
  document.onkeydown = (event) => {
    if (event.target.matches("[type=text], [type=search], [type=radio]") || event.altKey) return;
    if (event.key == "Escape") one("#unzoom").click();
    if (event.key == "ArrowLeft") request("step", -1);
    if (event.key == "ArrowRight") request("step", 1);
  };
  if (token) set({token: one("#token").value = token});
  document.body.dataset.connected = true;
}

function disconnect() {
  notify("The viewer has stopped answering. Reload this page, or run tims2parquet view again.", true);
}
