"""Any archive is imported or refused with an ImageError, and unpacks to its own folder alone."""

import functools
import json
import lzma
import tarfile

import pyarrow
from hypothesis import strategies as st

from envserver.sandbox.errors import ImageError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.image import architecture
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.init_layer import with_init_layer
from envserver.sandbox.images.layer_formats import unpacked
from tests.fuzz.fuzzing import changed, edits, mostly, nested_values, spliced
from tests.images.making import GZIP, digest, entry, layer, write_layout

# Stands for the canary's folder, which is the only place outside that a path or a link names.
OUT = "OUT"
PARTS = mostly(
    st.sampled_from(["a", "b", "canary"]),
    st.sampled_from([".", "..", ".wh.a", ".wh..wh..opq", ".wh.", "\udcff", "x" * 300]),
)
RELATIVE = st.lists(PARTS, min_size=1, max_size=2).map("/".join)
PATHS = mostly(RELATIVE, st.sampled_from([OUT, f"{OUT}/canary", "a/" * 1100 + "a", "b/" * 2500]))
KINDS = mostly(
    st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE]),
    st.sampled_from([tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE, b"?"]),
)
NUMBERS = st.sampled_from(["0", "-1", "-512", "-1536", "1", "nan", "1e99", "9" * 30, "x", "0,9"])
SPARSE = [f"GNU.sparse.{name}" for name in ("map", "size", "realsize", "major", "minor")]
EXTENSIONS = st.dictionaries(
    st.sampled_from(["size", "uid", "mtime", *SPARSE]), NUMBERS, max_size=2
)
MEMBERS = st.lists(
    st.tuples(PATHS, KINDS, st.just(OUT) | PATHS, mostly(st.just({}), EXTENSIONS)),
    min_size=1,
    max_size=4,
)


def layer_of(members, out="out"):
    entries = []
    for name, kind, target, extensions in members:
        info, content = entry(name.replace(OUT, out), content=b"x" * (kind == tarfile.REGTYPE))
        info.type, info.linkname, info.pax_headers = kind, target.replace(OUT, out), extensions
        entries.append((info, content))
    return layer(*entries)


def try_import(store, source):
    """Gives the image, or None. What is taken must also be listed without a crash."""
    try:
        image = import_image(store, str(source), "fuzzed", max_mb=4)
        with_init_layer(image, store, root=False)
    except ImageError:
        return None
    return image


KNOWN_MEMBERS = [
    [("x" * 300, tarfile.REGTYPE, "", {})],
    [("a/" * 1100 + "a", tarfile.REGTYPE, "", {})],
    [("a", tarfile.SYMTYPE, "b/" * 2500, {})],
    [("a", tarfile.REGTYPE, "", {"GNU.sparse.map": "-1,1"})],
    [("a", tarfile.REGTYPE, "", {"GNU.sparse.realsize": "99999"})],
]


def test_a_layer_that_is_taken_unpacks_and_spares_the_canary(fuzz, store, tmp_path):
    # Deep enough that no path of `..` could leave the test's folder.
    out = tmp_path.joinpath(*"12345678")
    out.mkdir(parents=True)
    (out / "canary").write_text("canary")
    untouched = (out / "canary").stat().st_ctime_ns

    def check(members):
        (tmp_path / "layer.tar").write_bytes(layer_of(members, str(out)))
        if (image := try_import(store, tmp_path / "layer.tar")) is None:
            return "refused"
        unpacked(image.layers[0], Cache(out / "cache"))
        assert {each.name for each in out.iterdir()} == {"cache", "canary"}
        assert (out / "canary").stat().st_ctime_ns == untouched
        remove_tree(out / "cache")
        return "unpacked"

    outcomes = fuzz.run(check, MEMBERS, quick=25, long=400, known=KNOWN_MEMBERS)
    assert outcomes.keys() == {"unpacked", "refused"}


def with_field(data, block, place, value):
    """Changes a header and mends its checksum, or the change would never be read."""
    headers = [at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"]
    start = headers[block % len(headers)]
    header = bytearray(data[start : start + 512])
    header[place : place + len(value)] = value
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    return data[:start] + header + data[start + 512 :]


def as_field(number, width=12):
    return bytes(tarfile.itn(number, width, tarfile.GNU_FORMAT))


SIZE, TYPE = 124, 156
FIELDS = st.one_of(
    st.tuples(st.just(SIZE), st.sampled_from([-512, -1, 0, 513, 2**40, 2**80]).map(as_field)),
    st.tuples(st.just(TYPE), st.sampled_from([bytes([kind]) for kind in b"0125LKSxg"])),
    st.tuples(st.integers(0, 500), st.binary(min_size=1, max_size=8)),
)
ZSTD = functools.partial(pyarrow.compress, codec="zstd", asbytes=True)
COMPRESSORS = st.sampled_from([bytes, GZIP, functools.partial(lzma.compress, preset=0), ZSTD])


@st.composite
def damaged_archives(draw):
    data = layer_of(draw(MEMBERS))
    for block, field in draw(st.lists(st.tuples(st.integers(0, 5), FIELDS), max_size=2)):
        data = with_field(data, block, *field) if data[257:262] == b"ustar" else data
    return spliced(draw(COMPRESSORS)(data), draw(mostly(st.just([]), edits(st.binary(max_size=4)))))


TWO_FILES = layer(entry("a"), entry("b"))
KNOWN_ARCHIVES = [
    with_field(TWO_FILES, 1, SIZE, as_field(-512)),  # it leads back to its own header
    with_field(with_field(TWO_FILES, 0, TYPE, b"L"), 0, SIZE, as_field(2**80)),
    with_field(TWO_FILES, 0, TYPE, b"x")[:512] * 1500,  # each is read by a call within the last
]


def test_a_damaged_archive_is_taken_or_refused(fuzz, store, tmp_path):
    """These are not unpacked, since damage could aim a path anywhere."""

    def check(data):
        (tmp_path / "image.tar").write_bytes(data)
        return "taken" if try_import(store, tmp_path / "image.tar") else "refused"

    outcomes = fuzz.run(check, damaged_archives(), quick=60, long=3000, known=KNOWN_ARCHIVES)
    assert outcomes.keys() == {"taken", "refused"}


LAYER = layer(entry("etc/passwd", content=b"a:x:1:1::/a:\nb:x:%b:1::/b:\n" % (b"9" * 5000)))
TEXTS = st.sampled_from(
    ["", "a", "b", "1:", "9" * 5000, "\0", "..", "a/" * 1500, "HOME=", "=", "layer", digest(LAYER)]
)
KEYS = st.sampled_from(["Env", "User", "diff_ids", "manifests", "layers", "digest", "platform"])
VALUES = mostly(TEXTS | st.lists(TEXTS, max_size=2), nested_values(st.none() | TEXTS, KEYS))
SETTINGS = changed([{"Env": ["A=b"], "User": "a", "WorkingDir": "/a"}], KEYS, VALUES)
CONFIGURATION = {"architecture": architecture(), "rootfs": {"diff_ids": [digest(LAYER)]}}


def good_or_changed(document):
    return mostly(st.just(document), changed([document], KEYS, VALUES))


KNOWN_DOCUMENTS = [({"User": "b"}, {}), ({"WorkingDir": "a/" * 1500}, {})]


def test_any_description_is_taken_or_refused(fuzz, store, tmp_path):
    def saved(settings, configuration, manifest):
        documents = {"manifest.json": [manifest], "config": {"config": settings} | configuration}
        files = [entry(name, content=json.dumps(each).encode()) for name, each in documents.items()]
        (tmp_path / "saved.tar").write_bytes(layer(*files, entry("layer", content=LAYER)))
        return tmp_path / "saved.tar"

    def laid_out(settings, index):
        remove_tree(folder := tmp_path / "layout")
        file = write_layout(folder, LAYER, **settings) / "index.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | index))
        return folder

    def check(documents):
        source = saved(*documents) if len(documents) == 3 else laid_out(*documents)
        return "taken" if try_import(store, source) else "refused"

    manifests = good_or_changed({"Config": "config", "Layers": ["layer"]})
    inputs = st.tuples(SETTINGS, good_or_changed(CONFIGURATION), manifests)
    inputs |= st.tuples(SETTINGS, good_or_changed({}))
    outcomes = fuzz.run(check, inputs, quick=40, long=1000, known=KNOWN_DOCUMENTS)
    assert outcomes.keys() == {"taken", "refused"}
