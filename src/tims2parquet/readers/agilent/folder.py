"""The files of a run, by name in any letter case, and what was noted in reading them."""

from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from tims2parquet.core.limits import MAX_XML_BYTES, require_within
from tims2parquet.errors import CorruptDataError, Finding, RunError
from tims2parquet.readers.binary import BinaryFile
from tims2parquet.readers.discovery import entries
from tims2parquet.readers.text import to_number

# Every binary file opens with a tag and padding.
FILE_HEADER_BYTES = 68

_DEEPEST_ELEMENT = 32


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.findings: list[Finding] = []
        beside = entries(path)
        found = beside | entries(beside["acqdata"])
        self._files = {name: file for name, file in found.items() if file.is_file()}
        self._documents: dict[str, Element] = {}

    def has(self, name: str) -> bool:
        return name.lower() in self._files

    def size(self, name: str) -> int:
        """0 if the file is absent."""
        return self._files[name.lower()].stat().st_size if self.has(name) else 0

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding(code, "warning", message))

    def damaged(self, name: str, cause: object) -> RunError:
        return RunError(
            f"{self.path}: {name} is damaged: {cause}. Copy the run again from its source."
        )

    def open(self, name: str) -> BinaryFile:
        if not self.has(name):
            raise RunError(
                f"{self.path} has no AcqData/{name}. Copy the whole run again from its source."
            )
        return BinaryFile(self._files[name.lower()])

    def required_xml(self, name: str) -> Element:
        try:
            return self._parsed(name)
        except CorruptDataError as error:
            raise self.damaged(name, error) from None

    def xml(self, name: str) -> Element:
        """A document that the run can do without: empty if it is absent or cannot be read."""
        try:
            return self._parsed(name) if self.has(name) else Element("absent")
        except CorruptDataError as error:
            self.warn("unreadable_metadata", f"{name} was left out: {error}")
            return self._documents.setdefault(name, Element("absent"))

    def _parsed(self, name: str) -> Element:
        if name not in self._documents:
            with closing(self.open(name)) as file:
                require_within(file.size, MAX_XML_BYTES, "bytes of XML")
                content = file.read(0, file.size)
            parser = XMLParser(target=_PlainTree())
            try:
                parser.feed(content)
                self._documents[name] = parser.close()
            # The last two come from the declared encoding.
            except (ParseError, LookupError, ValueError) as error:
                raise CorruptDataError(f"it is not valid XML ({error})") from None
        return self._documents[name]


class _PlainTree(TreeBuilder):
    """Drops namespaces, and refuses what lets a small document cost much memory."""

    _depth = 0

    def doctype(self, *declaration: object) -> None:
        raise CorruptDataError("it declares a document type, which MassHunter's files never do")

    def start(self, tag: str, attrs: dict[str, str]) -> Element:
        self._depth += 1
        require_within(self._depth, _DEEPEST_ELEMENT, "levels of XML")
        return super().start(tag.rpartition("}")[2], attrs)

    def end(self, tag: str) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2])


def text_of(element: Element, path: str) -> str | None:
    """A child's text. Empty values are often stored as white space."""
    return (element.findtext(path) or "").strip() or None


def number_of(element: Element, path: str) -> float:
    return to_number(element.findtext(path))
