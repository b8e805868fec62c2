"""A query's own distances: trRosetta's or RoseTTAFold's npz, a CASP RR file, or a structure."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from jaxthread.features.geometry import alpha_and_beta
from jaxthread.io.structure import STRUCTURE_SUFFIX, read_chains
from jaxthread.io.text import check_size, read_bytes, read_text, without_gz
from jaxthread.values.distances import BINS, EDGES, Distances, Distogram, Ranges
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import Protein

BIN_CENTRES = np.append(np.inf, np.arange(2.25, 20, 0.5))
"""trRosetta's. The first is for pairs beyond 20 angstroms."""
CASP_EDGES = np.arange(4.0, 21.0, 2)
RR_KEYWORDS = ("PFRMAT", "TARGET", "AUTHOR", "METHOD", "REMARK", "RMODE", "MODEL", "#", ">")


def read_distances(path: Path, query: Protein) -> Distances:
    suffix = without_gz(path).suffix.lower()
    if STRUCTURE_SUFFIX.fullmatch(suffix):
        return read_structure(path, query)
    return read_npz(path, query) if suffix == ".npz" else read_rr(path, query)


def read_structure(path: Path, query: Protein) -> Distogram:
    """From the chain that has most of the query's residues."""
    found = [(match_residues(query.sequence, c.sequence), c) for c in read_chains(path)]
    matched = [(pairs, chain) for pairs, chain in found if pairs is not None]
    if not matched:
        raise InputError(f"{path}: no chain has the sequence of {query.name}")
    pairs, chain = max(matched, key=lambda both: len(both[0]))
    betas = np.full((len(query), 3), np.nan, np.float32)
    betas[pairs[:, 0]] = alpha_and_beta(chain.alpha_carbons)[pairs[:, 1], 1]
    return Distogram.of_points(betas)


def stored_array(path: Path, query: Protein) -> np.ndarray:
    """Its shape is checked before it is unpacked, which bounds the memory that it takes."""
    wanted = (len(query), len(query), len(BIN_CENTRES))
    with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive, archive.open("dist.npy") as file:
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
        if shape != wanted:
            raise InputError(f"{path}: dist has the shape {shape}, but {query.name} needs {wanted}")
        if kind.kind not in "biuf":
            raise InputError(f"{path}: dist must hold numbers")
        check_size(path, archive.getinfo("dist.npy").file_size)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False).astype(np.float32)


def has_far_bin_last(shares: np.ndarray) -> bool:
    """trRosetta puts pairs beyond 20 angstroms first, and RoseTTAFold last. No file says which.

    Read the wrong way, the end bin would hold either pairs at 2.25 angstroms, of which there are
    none, or many more at 19.75 than at 19.25.
    """
    totals = shares.sum((0, 1)) - np.trace(shares)
    return bool(totals[-1] > max(totals[0], 2 * totals[-2]))


def read_npz(path: Path, query: Protein) -> Distogram:
    try:
        shares = stored_array(path, query)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an npz file with an array named dist") from error
    totals = shares.sum(-1)
    if not ((shares >= 0).all() and ((abs(totals - 1) < 0.05) | (totals == 0)).all()):
        raise InputError(f"{path}: dist must hold probabilities that add up to 1 for each pair")
    centres = np.roll(BIN_CENTRES, -1) if has_far_bin_last(shares) else BIN_CENTRES
    ours = shares @ np.eye(BINS, dtype=np.float32)[np.digitize(centres, EDGES)]
    ours = ours + ours.swapaxes(0, 1)
    return Distogram((ours / ours.sum(-1, keepdims=True).clip(1e-6)).astype(np.float16))


def rr_rows(path: Path) -> tuple[str, np.ndarray]:
    """The sequence, if the file has one, and the numbers of its first model."""
    letters: list[str] = []
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path).upper().splitlines(), 1):
        fields = line.replace(",", " ").split()
        if fields[:1] in (["END"], ["ENDMDL"]) or (rows and fields[:1] == ["MODEL"]):
            break
        if not fields or fields[0] in RR_KEYWORDS or fields[0].startswith(RR_KEYWORDS[-2:]):
            continue
        if not rows and "".join(fields).isalpha():
            letters += fields
            continue
        try:
            rows.append([float(field) for field in fields])
            if len(fields) not in (3, 5, 13) or len(fields) != len(rows[0]):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}: line {number} is not CASP RR, whose rows are all `i j p`, all "
                "`i j low high p`, or all `i j p` and ten bins"
            ) from None
    if not rows:
        raise InputError(f"{path}: lists no pair of residues")
    return "".join(letters), np.array(rows)


def read_rr(path: Path, query: Protein) -> Distances:
    sequence, rows = rr_rows(path)
    if sequence and sequence != query.sequence:
        raise InputError(f"{path}: its sequence is not that of {query.name}")
    if not np.isin(rows[:, :2], np.arange(len(query)) + 1).all():
        raise InputError(
            f"{path}: residues must be numbered from 1 to {len(query)}, as in {query.name}"
        )
    pairs, shares = rows[:, :2].astype(int) - 1, rows[:, 3:] if rows.shape[1] == 13 else rows[:, -1]
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"{path}: probabilities must be from 0 to 1")
    if shares.ndim == 2:
        # Each of CASP's bins is 2 angstroms wide, and is shared evenly between two of ours.
        ours = np.eye(len(CASP_EDGES) + 1)[:, np.digitize(np.append(0, EDGES), CASP_EDGES)]
        ours[-3:, -1] = 1
        known = np.zeros((len(query), len(query), BINS), np.float16)
        known[*pairs.T] = known[*pairs.T[::-1]] = shares @ (ours / ours.sum(1, keepdims=True))
        return Distogram(known)
    bounds = rows[:, 2:4] if rows.shape[1] == 5 else np.tile([0.0, 8.0], (len(rows), 1))
    if not (bounds[:, 0] < bounds[:, 1]).all():
        raise InputError(f"{path}: each lower bound must be less than its upper bound")
    return Ranges(pairs, bounds, shares)
