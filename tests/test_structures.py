"""A structure reads as the same template, whichever program wrote it and however."""

import gzip
import io
import random
from dataclasses import replace

import gemmi
import numpy as np
import pytest
from Bio.PDB import PDBParser
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxthread import InputError
from jaxthread.io.coordinates import as_mmcif, as_pdb
from jaxthread.io.sources import as_choices, as_template
from jaxthread.io.structure import read_chains

LINE = (
    "{record:<6}{serial:>5} {atom:<4}{location:1}{name:<4}{chain:1}{number:>4}{code:1}   "
    "{x:8.3f}{y:8.3f}{z:8.3f}  1.00{b:6.2f}      {segment:<4}"
)
COLUMNS = {
    **{"group_PDB": "record", "id": "serial", "type_symbol": "element", "label_atom_id": "atom"},
    **{"label_alt_id": "location", "label_comp_id": "name", "label_asym_id": "chain"},
    **{"label_seq_id": "number", "pdbx_PDB_ins_code": "code", "Cartn_x": "x", "Cartn_y": "y"},
    **{"Cartn_z": "z", "B_iso_or_equiv": "b", "auth_seq_id": "number", "auth_asym_id": "chain"},
}
NEEDED = ("label_atom_id", "label_comp_id", "label_seq_id", "Cartn_x", "Cartn_y", "Cartn_z")
STATES = {
    "HIS": ["HIE", "HSD", "HISE", "HIS1"],
    "LYS": ["LYN", "LSN", "LYSH"],
    "CYS": ["CYX", "CYS2", "CYSH"],
    "ASP": ["ASH", "ASPH", "ASPP"],
    "GLU": ["GLH", "GLUH"],
    "ARG": ["ARN", "ARGN"],
}
BACKBONE = ("N", "CA", "C", "O", "CB")
TER = [{"record": "TER"}]


def residues_of(template, first=1, shift=0, names=BACKBONE, **fields):
    """Each residue as a list of atoms, and each atom as its fields."""
    places = {name: template.atom(name) + np.float32([shift, 0, 0]) for name in names}
    plain = {"record": "ATOM", "location": "", "chain": "A", "code": "", "segment": "", "b": 20}
    return [
        [
            plain
            | {"name": gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA), "number": first + i}
            | {"atom": atom, "element": atom[0], **dict(zip("xyz", xyz[i], strict=True)), **fields}
            for atom, xyz in places.items()
            if np.isfinite(xyz[i, 0])
        ]
        for i, letter in enumerate(template.sequence)
    ]


def changed(residue, **fields):
    return [atom | fields for atom in residue]


def pdb_text(residues, header=""):
    atoms = [atom for residue in residues for atom in residue]
    return header + "".join(
        ("TER" if [a] == TER else LINE.format(**a | {"serial": i, "atom": f" {a['atom']}"})) + "\n"
        for i, a in enumerate(atoms, 1)
    )


def cif_text(residues, header="", columns=COLUMNS):
    atoms = [atom for residue in residues for atom in residue if [atom] != TER]
    rows = (
        " ".join(str((atom | {"serial": i})[COLUMNS[column]]) or "." for column in columns)
        for i, atom in enumerate(atoms, 1)
    )
    return "\n".join(["data_t", header, "loop_", *(f"_atom_site.{c}" for c in columns), *rows, ""])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("structures")

    def chains(text):
        path = folder / ("t.cif" if "data_" in text else "t.pdb")
        path.write_text(text, newline="")
        return read_chains(path)

    return chains


@pytest.fixture(scope="module")
def other(examples):
    return as_template(examples / "templates/1A7G.cif.gz")


def force_field_names(residues, rng):
    renamed = [
        changed(r, name=rng.choice(STATES.get(r[0]["name"], [r[0]["name"]]))) for r in residues
    ]
    for end, mark in ((0, "N"), (-1, "C")):
        renamed[end] = changed(residues[end], name=mark + residues[end][0]["name"][-3:])
    return renamed


def modified_residues(residues, rng):
    names = {"MET": "MSE", "ALA": "AYA", "SER": "SEP"}
    return [
        changed(r, name=names[r[0]["name"]], record="HETATM") if r[0]["name"] in names else r
        for r in residues
    ]


def numbers_start_again(residues, rng):
    period = rng.randint(8, 60)
    return [changed(residue, number=i % period + 1) for i, residue in enumerate(residues)]


def numbers_wrap(residues, rng):
    first = rng.randint(9940, 9999)
    return [changed(residue, number=(first + i) % 10000) for i, residue in enumerate(residues)]


def neighbours_share_numbers(residues, rng):
    return [changed(residue, number=i // 2) for i, residue in enumerate(residues)]


def no_chain_id(residues, rng):
    return [changed(residue, chain="") for residue in residues]


def alternate_locations(residues, rng):
    i = rng.randrange(1, len(residues) - 1)
    first = changed(residues[i], location="A")
    name = rng.choice([first[0]["name"], "TRP"])
    second = [atom | {"location": "B", "x": atom["x"] + 0.7, "name": name} for atom in first]
    both = rng.choice(
        [first + second, [a for pair in zip(first, second, strict=True) for a in pair]]
    )
    return [*residues[:i], both, *residues[i + 1 :]]


def hydrogens(residues, rng):
    return [[*r, r[0] | {"atom": rng.choice(["H", "HA", "1HB"]), "element": "H"}] for r in residues]


def stray_ter(residues, rng):
    i = rng.randrange(1, len(residues))
    return [*residues[:i], TER, *residues[i:]]


def ligands(residues, rng):
    chain = residues[0][0]["chain"]
    far = [[a | {"x": a["x"] + 50} for a in r if [a] != TER] for r in residues[:3] if r != TER]
    peptide = [changed(r, record="HETATM", number=3301 + i) for i, r in enumerate(far)]
    ion = far[0][0] | {
        "record": "HETATM",
        "atom": "CA",
        "name": "CA",
        "number": 900,
        "chain": chain,
    }
    return [
        *residues,
        *rng.choice([[TER], []]),
        *peptide,
        [ion],
        [ion | {"atom": "O", "name": "HOH"}],
    ]


WAYS = [
    *(force_field_names, modified_residues, numbers_start_again, numbers_wrap),
    *(neighbours_share_numbers, no_chain_id, alternate_locations, hydrogens, stray_ter, ligands),
]


@settings(max_examples=60)
@given(st.sets(st.sampled_from(range(len(WAYS)))), st.booleans(), st.integers(0, 2**16))
def test_a_structure_written_in_any_way_is_the_same_template(capsid, read, ways, as_cif, seed):
    rng, residues = random.Random(seed), residues_of(capsid)
    for way in sorted(ways):
        residues = WAYS[way](residues, rng)
    if as_cif:
        columns = [c for c in COLUMNS if c in (*NEEDED, "group_PDB") or rng.random() < 0.6]
        text = cif_text(residues, columns=rng.sample(columns, len(columns)))
    else:
        width, indent = rng.choice([54, 66, 80]), rng.choice(["", "  "])
        text = "\n".join(indent + line[:width] for line in pdb_text(residues).splitlines())
    (template,) = read(text.replace("\n", rng.choice(["\n", "\r\n"])))
    assert template.sequence == capsid.sequence
    for name in BACKBONE:
        assert_allclose(template.atom(name), capsid.atom(name), atol=1e-3)
    assert set(template.atoms.names) == {b"N", b"C", b"O", b"CB"}


@pytest.mark.parametrize(
    ("first", "between", "second", "ids"),
    [
        ({"chain": ""}, [TER], {"chain": "", "first": 71}, ["1", "2"]),
        ({"chain": ""}, [], {"chain": ""}, ["1", "2"]),
        ({}, [TER], {}, ["A", "A2"]),
        ({}, [TER], {"first": 71, "shift": 150}, ["A", "A2"]),
        ({"segment": "PROA"}, [], {"segment": "PROB"}, ["PROA", "PROB"]),
        ({"segment": "PROA"}, [], {"segment": "PROB", "first": 151}, ["PROA", "PROB"]),
    ],
)
def test_chains_that_share_an_id_are_told_apart(capsid, other, read, first, between, second, ids):
    both = [*residues_of(capsid, **first), *between, *residues_of(other, **{"shift": 60} | second)]
    chains = read(pdb_text(both))
    assert [(c.chain, c.sequence) for c in chains] == [
        *zip(ids, [capsid.sequence, other.sequence], strict=True)
    ]


@pytest.mark.parametrize(
    ("fields", "later"),
    [
        ({}, {}),
        ({}, {"first": -5}),
        ({}, {"first": 1000}),
        ({"chain": ""}, {}),
        ({"segment": "P1"}, {"segment": "P2"}),
    ],
)
def test_a_ter_at_a_missing_loop_does_not_end_the_chain(capsid, read, fields, later):
    parts = [*residues_of(capsid, **fields)[:30], TER, *residues_of(capsid, **fields | later)[36:]]
    (template,) = read(pdb_text(parts))
    assert template.sequence == capsid.sequence[:30] + capsid.sequence[36:]


def test_a_peptide_after_the_chains_ter_is_a_ligand_even_as_atom_records(capsid, other, read):
    (template,) = read(pdb_text([*residues_of(capsid), TER, *residues_of(other, 501)[:4]]))
    assert template.sequence == capsid.sequence


def test_a_short_tail_that_is_in_the_deposited_sequence_stays(capsid, read):
    residues = residues_of(capsid)
    header = "".join(f"SEQRES   1 A   70  {residue[0]['name']}\n" for residue in residues)
    (template,) = read(pdb_text([*residues[:40], TER, *residues[65:]], header))
    assert (template.deposited, len(template)) == (capsid.sequence, 45)


def test_a_terminal_oxygen_ends_a_chain_where_nothing_else_does(capsid, other, read):
    ended = residues_of(capsid, names=(*BACKBONE, "OXT"))
    assert [len(c) for c in read(pdb_text([*ended, *residues_of(other, 501)[:1]]))] == [70]
    unnamed = no_chain_id([*ended, *residues_of(other, 71)], None)
    assert [len(c) for c in read(pdb_text(unnamed))] == [70, len(other)]


def test_modified_residues_that_were_written_last_go_back_to_their_places(capsid, read):
    residues = modified_residues(residues_of(capsid), None)
    (template,) = read(
        pdb_text(sorted([*residues, TER], key=lambda r: r[0]["record"][1], reverse=True))
    )
    assert (template.sequence, template.numbers[:2]) == (capsid.sequence, ("1", "2"))


def test_a_file_names_its_modified_residues_parents(capsid, read):
    residues = residues_of(capsid)
    residues[10] = changed(residues[10], name="ZZ9", record="HETATM")
    table = "_pdbx_struct_mod_residue.label_comp_id ZZ9 _pdbx_struct_mod_residue.parent_comp_id PHE"
    for text in (pdb_text(residues, "MODRES 1A8O ZZ9 A   11  PHE\n"), cif_text(residues, table)):
        assert read(text)[0].sequence == capsid.sequence
    assert read(pdb_text(residues))[0].sequence == capsid.sequence.replace("EPF", "EPX")


def test_force_fields_atoms_get_the_pdbs_names(capsid, read):
    residues = residues_of(capsid, names=(*BACKBONE, "CD1"))
    residues[2][-1]["atom"], residues[-1][-1]["atom"] = "CD", "OT1"
    (template,) = read(pdb_text(residues))
    for name in ("CD1", "O"):
        assert_allclose(template.atom(name), capsid.atom(name), atol=1e-3)


def test_chain_ids_of_two_letters_and_numbers_of_five_digits(capsid, read):
    structure = gemmi.read_pdb_string(pdb_text(residues_of(capsid)))
    structure[0][0].name = "HA"
    for residue in structure[0][0]:
        residue.seqid.num += 9990
    (template,) = read(structure.make_pdb_string())
    assert (template.chain, template.extent()) == ("HA", "9991-10060")


def test_an_mmcif_files_atoms_may_be_in_a_later_block(capsid, read):
    (template,) = read("data_first\n_entry.id t\n" + cif_text(residues_of(capsid), columns=NEEDED))
    assert template.sequence == capsid.sequence


def test_what_is_missing_is_named(capsid, read):
    residues = residues_of(capsid)
    for text, cause in (
        (cif_text(residues, columns=NEEDED[:-1]), "no _atom_site.Cartn_z"),
        (pdb_text(residues[:2])[:-30], "line 10 ends before its coordinates"),
        (pdb_text(residues).replace(f"{residues[3][1]['x']:8.3f}", "*" * 8), "ARG 4 has coord"),
        (pdb_text(residues).replace("ATOM      2", "?ATOM      2"), "line 2 has '.ATOM"),
        (pdb_text([changed(residues[0], x=np.nan)]), "not numbers"),
    ):
        with pytest.raises(InputError, match=cause):
            read(text)


def numbered(template, *numbers):
    return replace(template, numbers=tuple(map(str, numbers)), deposited=None)


def test_a_range_leaves_out_a_fusion_partner(capsid):
    fused = numbered(capsid, *range(1, 21), *range(1001, 1031), *range(31, 51))
    part, kept = fused.between("11-40"), np.r_[10:20, 50:60]
    assert part.numbers == tuple(map(str, (*range(11, 21), *range(31, 41))))
    assert_array_equal(part.atom("CB"), capsid.atom("CB")[kept])
    assert_array_equal(part.in_full()[1], kept)
    assert fused.between("1001-1030").sequence == capsid.sequence[20:50]
    assert fused.between("1021-35").sequence == capsid.sequence[40:55]


@pytest.mark.parametrize(
    ("span", "start", "stop"),
    [("2-10", 4, 14), ("1-10", 4, 14), ("3x-10", 2, 14), ("1X-4X", 0, 4), ("10A-12", 13, 16)],
)
def test_a_range_tells_a_tag_from_the_chain(capsid, span, start, stop):
    tagged = numbered(capsid, "1X", "2X", "3X", "4X", *range(2, 11), "10A", *range(11, 67))
    assert tagged.between(span).numbers == tagged.numbers[start:stop]


def test_a_number_that_repeats_names_no_residue(capsid):
    twice = numbered(capsid, *range(1, 31), *range(1, 41))
    assert twice.between("31-40").sequence == capsid.sequence[60:]
    for use in (lambda: twice.between("5-10"), lambda: twice.index_of("5")):
        with pytest.raises(InputError, match=r"several residues.* 5"):
            use()


def with_scores(template, scores, names=BACKBONE, noise=0.0):
    return [
        [atom | {"b": score + noise * k} for k, atom in enumerate(residue)]
        for residue, score in zip(residues_of(template, names=names), scores, strict=True)
    ]


ALPHAFOLDS = ("N", "CA", "C", "CB", "O")
MOSTLY_LOW = np.where(np.arange(70) < 45, 30.0, 88.0)


@pytest.mark.parametrize(
    ("write", "header", "names", "scale", "noise"),
    [
        (pdb_text, "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION FOR A CAPSID\n", BACKBONE, 1, 0),
        (pdb_text, "MODEL     1\n", ALPHAFOLDS, 1, 0),
        (cif_text, "", ALPHAFOLDS, 1, 0),
        (pdb_text, "PARENT N/A\n", BACKBONE, 1, 1),
        (pdb_text, "PARENT N/A\n", ("CA",), 0.01, 0),
        (pdb_text, "", ALPHAFOLDS, 0.01, 0.01),
        (cif_text, "_ma_qa_metric.id 1 _ma_qa_metric.type pLDDT", BACKBONE, 1, 1),
    ],
)
def test_predictors_files_are_known(capsid, read, write, header, names, scale, noise):
    (template,) = read(write(with_scores(capsid, scale * MOSTLY_LOW, names, noise), header))
    assert template.masked() == "1-45"
    assert "residues 1-45 are masked" in template.masking_note()
    assert template.with_masking(False).masking_note() is None


def test_our_own_models_and_those_that_a_viewer_saved_are_known(capsid, read):
    for write in (as_pdb, as_mmcif):
        assert read(write(replace(capsid, deposited=None, plddt=MOSTLY_LOW)))[0].masked() == "1-45"
    saved = pdb_text(with_scores(capsid, np.where(np.arange(70) < 12, 30.0, 90.0)))
    assert read(saved)[0].masked() == "1-12"


def test_other_numbers_in_the_column_mask_nothing_unless_asked(capsid, read):
    depth = np.linalg.norm(capsid.alpha_carbons - capsid.alpha_carbons.mean(0), axis=1)
    cell = "CRYST1   41.980   41.980   88.920  90.00  90.00  90.00 P 43 21 2\n"
    for scores, names, header in (
        (np.where(np.arange(70) < 20, 0.2, 0.9), BACKBONE, ""),
        (np.random.default_rng(0).uniform(15, 100, 70), BACKBONE, ""),
        (np.convolve(np.pad(20 + 3.2 * depth, 2, "edge"), np.ones(5) / 5, "valid"), BACKBONE, ""),
        (MOSTLY_LOW, ALPHAFOLDS, cell + "TITLE     ALPHAFOLD PREDICTION, REFINED\n"),
    ):
        (template,) = read(pdb_text(with_scores(capsid, scores, names), header))
        assert template.trusted().all()
        assert as_choices(template, mask_plddt=True)[0].masked()


def test_a_biopython_chain_is_read_as_its_file_is(capsid, examples):
    residues = ligands(with_scores(capsid, MOSTLY_LOW, ALPHAFOLDS), random.Random(0))
    chain = PDBParser(QUIET=True).get_structure("t", io.StringIO(pdb_text(residues)))[0]["A"]
    assert (as_template(chain).sequence, as_template(chain).masked()) == (capsid.sequence, "1-45")


def test_every_example_has_the_c_alphas_that_gemmi_finds(examples):
    for path in sorted((examples / "templates").iterdir()):
        text = gzip.decompress(path.read_bytes())
        structure = gemmi.read_structure_string(text)
        structure.setup_entities()
        for template in read_chains(path):
            polymer = list(structure[0][template.chain].get_polymer().first_conformer())
            assert template.numbers == tuple(str(residue.seqid) for residue in polymer)
            assert_allclose(
                template.alpha_carbons, [r["CA"][0].pos.tolist() for r in polymer], atol=1e-3
            )
