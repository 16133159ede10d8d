"""Seeded spectra with rich metadata and awkward numbers, and seeded damage to their tokens."""

import random

import cbor2
import numpy as np
from support import spectrl_wire as wire

from tims2parquet import spectrl as sp

NUMBERS = [0, -0.0, 1, 2.0, -24, 255, 65536, 0.5, 23.41, 2.0**-24, 65504.5, 1e-40, 5e-324, 1e300]
NUMBERS += [2**53 - 1, 1 - 2**53, 2.0**53, float(np.float32(0.1)), 2.0**-15, 1.5 * 2.0**-24]
TEXTS = ["", "2", "scan=17", "µs", "\U0001d708 質量", "x" * 30]
ACCESSIONS = ["MS:1000511", "MS:1000285", "MS:1000504", "MS:0000007", "MS:12", "NCIT:C25330"]
ACCESSIONS += ["UO:0000031", "MS:1000040", "UO:31", "IMS:1000050", "MS:10000160"]
EXTRA_ARRAYS = ["MS:1003008", "MS:1000517", "noise", "Zeta", "é", "\uffee", "\U0001d708"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.pick = self.random.choice

    def maybe(self, make):
        return make() if self.random.random() < 0.5 else None

    def some(self, make):
        return [make() for _ in range(self.pick([0, 0, 1, 2]))]

    def text(self):
        return self.pick([None, *TEXTS])

    def scalar(self):
        return self.pick([None, self.pick(NUMBERS), self.pick(TEXTS), self.random.gauss(0, 99)])

    def unit(self):
        return self.maybe(lambda: self.pick(ACCESSIONS))

    def params(self):
        return self.some(lambda: sp.Param(self.pick(ACCESSIONS), self.scalar(), self.unit()))

    def group(self, model=sp.ParamGroup, **more):
        users = self.some(lambda: sp.UserParam(self.pick(TEXTS[1:]), self.scalar(), self.unit()))
        return model(params=self.params(), user_params=users, **more)

    def free_form(self):
        kind = self.random.randrange(6)
        if kind == 0:
            return self.some(self.free_form)
        if kind == 1:
            return dict(self.some(lambda: (self.pick([-1, 3, 999, *TEXTS]), self.free_form())))
        return self.pick([self.scalar(), True, False, b"\x00\xff"])

    def named(self, model, **more):
        return self.group(model, id=self.text(), name=self.text(), **more)

    def software(self):
        return self.maybe(lambda: self.named(sp.Software, version=self.text()))

    def source(self):
        ids = self.some(lambda: self.pick(TEXTS[1:]))
        return self.named(
            sp.Source, location=self.text(), external_ids=ids, spectrum_ref=self.text()
        )

    def component(self):
        kind = self.pick([None, "source", "analyzer", "detector"])
        return self.group(sp.Component, kind=kind, order=self.pick([None, 0, 3]))

    def instrument(self):
        components = self.some(self.component)
        return self.named(sp.Instrument, components=components, software=self.software())

    def step(self):
        return self.group(
            sp.Processing,
            software=self.software(),
            operation=self.pick([None, "lab:smooth"]),
            revision=self.pick([None, 1, 30]),
            parameters=dict(self.some(lambda: (self.pick(TEXTS), self.free_form()))),
            source_params=self.params(),
        )

    def context(self):
        return {
            "source": self.maybe(self.source),
            "acquisition": self.maybe(lambda: sp.Acquisition(self.maybe(self.instrument))),
            "processing": self.some(self.step),
        }

    def scan(self):
        return self.group(sp.Scan, windows=self.some(self.group), **self.context())

    def precursor(self):
        return sp.Precursor(
            isolation_window=self.maybe(self.group),
            selected_ions=self.some(self.group),
            activation=self.maybe(self.group),
            **self.context(),
        )

    def extensions(self):
        keys = self.some(lambda: self.pick(["lab:note", "org.x-y:a/b_1"]))
        return {key: sp.Extension(self.free_form(), self.pick([1, 2])) for key in keys}

    def values(self, length, *, signed):
        dtype = self.pick(["float64", "float64", "float32", "int32"])
        if dtype == "int32":
            return self.numbers.integers(-(2**31) * signed, 2**31, length).astype(dtype)
        reach = 37 if dtype == "float32" else 307
        values = self.pick(
            [
                lambda: self.numbers.uniform(50, 1700, length),
                lambda: self.numbers.uniform(50, 1700, length).round(self.pick([-2, 0, 2])),
                lambda: self.numbers.lognormal(self.random.uniform(0, 9), 1.5, length).round(),
                lambda: self.numbers.lognormal(self.random.uniform(-25, 35), 2, length),
                lambda: 10 ** self.numbers.uniform(-reach - 12, reach, length),
                lambda: self.numbers.choice([0.0, -0.0, 1.0, 2.0**53 - 1, 2.0**52 + 1], length),
            ]
        )()
        if self.random.random() < 0.2:
            values[::3] *= self.pick([0, -1]) if signed else 0
        return values.astype(dtype)

    def array(self, key, length, extended):
        values = self.values(length, signed=key != "mz" and self.random.random() < 0.3)
        group = self.group()
        return sp.Array(
            np.sort(values) if extended and key == "mz" else values,
            name=self.pick([None, "label"]) if key in ("mz", "MS:1003008") else None,
            unit=self.unit(),
            params=group.params,
            user_params=group.user_params,
            processing=self.some(self.step),
            extensions=self.extensions() if extended else {},
        )

    def spectrum(self, *, extended):
        length = self.pick([0, 1, 2, 7, 40, 40, 300])
        keys = [key for key in ("mz", "intensity") if self.random.random() < 0.9]
        keys += self.some(lambda: self.pick(["charge", *EXTRA_ARRAYS]))
        self.random.shuffle(keys)
        group = self.group()
        return sp.Spectrum(
            {key: self.array(key, length, extended) for key in keys},
            length_without_arrays=0 if keys else length,
            id=self.text(),
            params=group.params + self.params(),
            user_params=group.user_params,
            scans=self.some(self.scan),
            scan_combination=self.pick([None, "MS:1000795"]),
            precursors=self.some(self.precursor),
            products=self.some(lambda: sp.Product(self.maybe(self.group))),
            extensions=self.extensions() if extended else {},
            ontology_versions=self.pick([{}, {"MS": "4.1.142", "UO": "releases/2020-03-10"}]),
            **self.context(),
        )


def random_spectrum(seed, *, extensions=True):
    """With extensions, which forbid sorting, the peaks are in order; otherwise they are not."""
    return Generator(seed).spectrum(extended=extensions and seed % 3 == 0)


STRANGE_VALUES = [None, True, False, -1, 0, 1, 2, 3, 4, 8, 53, 1.0, 0.5, 2**53, 10**7, "", "x"]
STRANGE_VALUES += ["mz", "a:b", "MS:1000514", "source", b"", b"\xff" * 8, [], {}, [[]], [{}]]
STRANGE_VALUES += [[0, 1], [1, None], ["MS", 1], wire.FLOAT32, wire.INT32, wire.MZ]
STRANGE_VALUES += [wire.NONSTANDARD, float("nan"), cbor2.undefined, cbor2.CBORTag(2, b"\x01")]
STRANGE_KEYS = [*range(-1, 18), "n", "v", "u", "t", "c", "s", "log", "delta", "bits", "a:b", True]


def _containers(value):
    if isinstance(value, (dict, list)):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)


def damaged(token, seed):
    """A token with a valid checksum and one change, to its structure or its bytes."""
    chance = random.Random(seed)
    if chance.random() < 0.3:
        payload = bytearray(wire.payload_of(token))
        start = chance.choice([chance.randrange(len(payload))] * 5 + [len(payload)])
        payload[start : start + chance.choice([0, 1, 1, 1, 3])] = chance.randbytes(
            chance.choice([0, 1, 1, 1])
        )
        return wire.framed(bytes(payload), token.split(".")[2])
    document = wire.document_of(token)
    target = chance.choice(list(_containers(chance.choice([document, document[6] or document]))))
    places = list(target) if isinstance(target, dict) else list(range(len(target)))
    value = chance.choice(STRANGE_VALUES)
    action = chance.choice(["replace", "replace", "remove", "add"]) if places else "add"
    if action == "replace":
        target[chance.choice(places)] = value
    elif action == "remove":
        del target[chance.choice(places)]
    elif isinstance(target, dict):
        target[chance.choice(STRANGE_KEYS)] = value
    else:
        target.append(chance.choice([value, *target]))
    return wire.token_of(document)
