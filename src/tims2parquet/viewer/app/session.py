"""One open page: its state, its panels, and what its form asks for."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from bokeh import events
from bokeh.document import Document
from bokeh.models import CustomJS, Spacer

from tims2parquet.core.formats import Format
from tims2parquet.dataset import Dataset
from tims2parquet.errors import Tims2ParquetError
from tims2parquet.viewer import style
from tims2parquet.viewer.app import peptides
from tims2parquet.viewer.app.chromatograms import Chromatograms
from tims2parquet.viewer.app.frames import Frames, frames_of
from tims2parquet.viewer.app.heatmap import Heatmap
from tims2parquet.viewer.app.image import IonImage
from tims2parquet.viewer.app.panel import Context, Panel
from tims2parquet.viewer.app.spectrum import SpectrumPanel, token_of
from tims2parquet.viewer.app.state import TRACES, State, parsed
from tims2parquet.viewer.app.work import Worker
from tims2parquet.viewer.samples import sample_cells

_RUNS_AT_FIRST = 8
_FORM = ("runs", "run", "trace", "mz", "precursor", "ppm", "centroid", "windows", "normalise")
_UNZOOMED = dict.fromkeys(["time_range", "mz_range", "mobility_range", "spectrum_range"])


class Session:
    """The form is plain HTML. It and this class exchange JSON in the tags of three unseen models:
    `requests` from the page, and `view` and `replies` to it."""

    def __init__(self, dataset: Dataset, document: Document) -> None:
        self._dataset, self._runs = dataset, dataset.queries().snapshot.runs
        self._state, self._replies = State(), 0
        self._matches: list[dict[str, Any]] = []
        context = Context(dataset, document, self.change)
        heatmap = Heatmap(context)
        panels = [Chromatograms(context), IonImage(context), heatmap, SpectrumPanel(context)]
        self._panels: dict[str, Panel] = {panel.name: panel for panel in panels}
        self._errands = Worker("errands", dataset, document)
        self._mail = {name: Spacer(name=name) for name in ("requests", "view", "replies")}
        self._mail["requests"].on_change("tags", lambda attr, old, new: self._on_request(new[0]))
        plots = {panel.name: panel.plot for panel in panels} | {"mobilogram": heatmap.side}
        for name, plot in plots.items():
            plot.update(name=name, sizing_mode="stretch_both", min_border_top=6)
            # The wheel's zoom is reported once it has rested for so many milliseconds.
            plot.update(lod_timeout=80, lod_threshold=None)
        for plot in (panel.plot for panel in panels if panel.name != "image"):
            plot.update(min_border_left=62, min_border_right=10)
        for root in (*plots.values(), *self._mail.values()):
            document.add_root(root)
        document.js_on_event(events.DocumentReady, CustomJS(code="connect()"))
        document.js_on_event(events.ConnectionLost, CustomJS(code="disconnect()"))
        document.on_session_destroyed(lambda context: self._stop())
        document.title = f"{dataset.path.resolve().name}: tims2parquet"
        document.template = style.TEMPLATES.get_template("viewer.html")
        document.template_variables.update(
            name=dataset.path.resolve().name,
            policy=style.CONTENT_POLICY,
            runs={name: run.row for name, run in self._runs.items()},
            cells=sample_cells(dataset),
            traces=TRACES,
            has_psms="psms" in dataset.queries().definitions.tables,
        )
        request: Any = document.session_context.request
        self._open(request.arguments)

    def change(self, **values: Any) -> None:
        """Change some fields of the state, and whatever follows from that."""
        state = self._state
        if values.keys() & {"run", "frame", "rt", "spectrum"}:
            values = {"spectrum": None, "peptide": "", "token": "", "spectrum_range": None} | values
        if "token" in values:
            values.setdefault("spectrum_range", None)
        if (run := values.get("run", state.run)) != state.run and "frame" not in values:
            values = self._arriving(run) | values
        if "runs" in values:
            values.setdefault("time_range", None)
        self._state = state = replace(state, **values)
        frames = self._frames(state.run)
        view = {name: getattr(state, name) for name in _FORM} | {"address": state.address()}
        view["panels"] = [name for name, panel in self._panels.items() if panel.applies(frames)]
        view["has_token"] = bool(state.token)
        self._mail["view"].tags = [json.dumps(view)]
        for panel in self._panels.values():
            panel.show(state, frames)

    def _frames(self, run: str) -> Frames:
        return frames_of(self._dataset.queries(run).snapshot.runs[run])

    def _arriving(self, run: str) -> dict[str, Any]:
        """Another run of the same method is shown at the same time and zoom, to compare them."""
        state, row, frames = self._state, self._runs[run].row, self._frames(run)
        earlier = self._runs[state.run].row if state.run else {}
        if all(earlier.get(key) == row[key] for key in ("method", "acquisition", "mz_upper")):
            shown = self._frames(state.run)
            time = shown.row(state.frame)["rt"] if state.frame in shown else None
            return {"frame": frames.first_shown(time)}
        values = {"frame": frames.first_shown(None), "rt": None, **_UNZOOMED}
        if "MRM" in row["acquisition"] or row["acquisition"] in ("SIM", "ICP-MS"):
            return values | {"trace": "transitions"}
        return values | ({"trace": "tic"} if state.trace == "transitions" else {})

    def _open(self, arguments: dict[str, list[bytes]]) -> None:
        """Show what the address says, or else the first runs of the first method."""
        first = next(iter(self._runs.values()))
        alike = [
            name
            for name, run in self._runs.items()
            if run is first or (run.row["method"] and run.row["method"] == first.row["method"])
        ]
        usual = {"runs": tuple(alike[:_RUNS_AT_FIRST]), "run": first.name}
        try:
            given = {k: [v.decode(errors="replace") for v in own] for k, own in arguments.items()}
            values = self._named(parsed(given))
            if values.keys() & {"run", "runs"}:
                run = values.get("run") or values["runs"][0]
                usual = {"runs": (run,), "run": run}
            self.change(**usual | values)
        except Tims2ParquetError as error:
            self._reply(notice=str(error))
            self._guarded(partial(self.change, runs=(first.name,), run=first.name))

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        if "run" in values:
            values["run"] = self._dataset.run_name(values["run"])
        if values.get("runs"):
            values["runs"] = tuple(self._dataset.run_names(values["runs"]))
        return values

    def _on_request(self, text: str) -> None:
        request = json.loads(text)
        actions: dict[str, Any] = {
            "set": lambda given: self.change(**self._named(parsed(given))),
            "step": self._step,
            "unzoom": lambda _: self.change(**_UNZOOMED),
            "table": self._save_table,
            "token": self._copy_token,
            "search": self._search,
            "match": self._show_match,
        }
        self._guarded(partial(actions[request["action"]], request["value"]))

    def _guarded(self, action: Any) -> None:
        try:
            action()
        except Tims2ParquetError as error:
            self._reply(notice=str(error))

    def _step(self, step: int) -> None:
        self.change(frame=self._frames(self._state.run).beside(self._state.frame, step), rt=None)

    def _search(self, text: str) -> None:
        def found(matches: list[dict[str, Any]]) -> None:
            self._matches = matches
            self._reply(matches=matches)
            if matches:
                self._guarded(partial(self._show_match, 0))

        self._errands.ask(lambda dataset: peptides.search(dataset, text), found, self._notify)

    def _show_match(self, number: int) -> None:
        run = (match := self._matches[number])["run"]
        runs = self._state.runs if run in self._state.runs else (run,)
        self.change(runs=runs, **peptides.evidence(match, self._frames(run)))

    def _save_table(self, name: str) -> None:
        from tims2parquet.export.tables import TableWriter

        panel: Any = self._panels["heatmap" if name == "mobilogram" else name]
        if panel.data is None:
            return self._reply(notice="This panel shows nothing that could be saved.")
        rows = (panel.mobilogram() if name == "mobilogram" else panel.table()).to_reader()
        return self._errands.ask(
            lambda _: b"".join(TableWriter(Format.CSV).pieces(rows)).decode(),
            lambda text: self._reply(file=f"{name}.csv", text=text),
            self._notify,
        )

    def _copy_token(self, _: object) -> None:
        if (shown := self._panels["spectrum"].data) is None:
            return self._reply(notice="No spectrum is shown. Click the chromatogram first.")
        if shown.spectrum is None:
            return self._reply(token=self._state.token, remark="")
        return self._errands.ask(
            lambda _: token_of(shown.spectrum),
            lambda made: self._reply(token=made[0], remark=made[1]),
            self._notify,
        )

    def _notify(self, message: str) -> None:
        self._reply(notice=message)

    def _reply(self, **content: Any) -> None:
        # The number makes a reply that is repeated a change.
        self._replies += 1
        self._mail["replies"].tags = [json.dumps(content | {"number": self._replies})]

    def _stop(self) -> None:
        for worker in (self._errands, *(panel.worker for panel in self._panels.values())):
            worker.stop()
