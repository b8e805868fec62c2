"""A model as ModelCIF: its atoms, templates, alignments, pLDDT and PAE."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from jaxthread.io.alignments import one_word
from jaxthread.io.coordinates import residue_name, set_table, to_document
from jaxthread.values.alignment import Alignment
from jaxthread.values.model import Model
from jaxthread.values.proteins import Template
from jaxthread.version import __version__

LONGEST_WITH_PAE = 1000
"""Every pair of residues takes a row, which makes 35 MB at this length."""
MODEL_DATA, TARGET_DATA = 1, 2
PAIRWISE = "_ma_qa_metric_local_pairwise"

log = logging.getLogger(__name__)

Table = Callable[..., None]
"""`set_table`, on the model's block."""


def in_ascii(name: str) -> str:
    return one_word(name).encode("ascii", "replace").decode()


def add_model(table: Table, query: str, templates: list[str]) -> None:
    table("_audit_conform", dict_name="mmcif_ma.dic", dict_version="1.4.2")
    table("_entity", id=1, type="polymer", pdbx_description=query)
    table(
        "_software",
        pdbx_ordinal=1,
        name="jaxthread",
        version=__version__,
        classification="model building",
    )
    table("_ma_software_group", ordinal_id=1, group_id=1, software_id=1)
    kinds = [
        kind for kind in ("template structure", "target-template alignment") for _ in templates
    ]
    table(
        "_ma_data",
        id=range(1, len(kinds) + 3),
        name=["model", query, *templates, *templates],
        content_type=["model coordinates", "target", *kinds],
    )
    # The dictionary's only other origin needs an accession in a database.
    table("_ma_target_entity", entity_id=1, data_id=TARGET_DATA, origin="designed")
    table("_ma_target_entity_instance", asym_id="A", entity_id=1)
    table(
        "_ma_protocol_step",
        ordinal_id=1,
        protocol_id=1,
        step_id=1,
        method_type="modeling",
        software_group_id=1,
    )
    kind = "Homology model" if templates else "Ab initio model"
    table(
        "_ma_model_list",
        ordinal_id=1,
        model_id=1,
        model_group_id=1,
        model_type=kind,
        data_id=MODEL_DATA,
    )


def add_templates(table: Table, templates: list[Template]) -> None:
    """Each is a file of the user's, and its sequence is its resolved residues."""
    ids, letters = range(1, len(templates) + 1), [one.sequence for one in templates]
    table(
        "_ma_template_details",
        ordinal_id=ids,
        template_id=ids,
        template_name=[in_ascii(one.name) for one in templates],
        template_origin="customized",
        template_entity_type="polymer",
        template_trans_matrix_id=1,
        template_data_id=[TARGET_DATA + i for i in ids],
        target_asym_id="A",
        template_auth_asym_id=[in_ascii(one.chain) or "A" for one in templates],
        template_model_num=1,
    )
    unmoved = {f"rot_matrix[{i}][{j}]": int(i == j) for i in "123" for j in "123"}
    table("_ma_template_trans_matrix", id=1, **unmoved, **{f"tr_vector[{i}]": 0 for i in "123"})
    details = [f"{in_ascii(one.name)}, residues {one.extent()}" for one in templates]
    table("_ma_template_customized", template_id=ids, details=details)
    table(
        "_ma_template_poly",
        template_id=ids,
        seq_one_letter_code=letters,
        seq_one_letter_code_can=letters,
    )
    table(
        "_ma_template_poly_segment",
        id=ids,
        template_id=ids,
        residue_number_begin=1,
        residue_number_end=[*map(len, letters)],
    )


def add_alignments(table: Table, alignments: list[Alignment]) -> None:
    ids, rows = range(1, len(alignments) + 1), [one.rows() for one in alignments]
    segments = {"template_segment_id": ids, "target_asym_id": "A"}
    table(
        "_ma_target_template_poly_mapping",
        id=ids,
        **segments,
        target_seq_id_begin=1,
        target_seq_id_end=len(alignments[0].query),
    )
    table(
        "_ma_alignment_info",
        alignment_id=ids,
        data_id=[TARGET_DATA + len(ids) + i for i in ids],
        alignment_length=[len(row) for row, _ in rows],
        alignment_type="target-template pairwise alignment",
        alignment_mode="global",
    )
    table(
        "_ma_alignment_details",
        ordinal_id=ids,
        alignment_id=ids,
        **segments,
        percent_sequence_identity=[round(100 * one.identity, 1) for one in alignments],
        sequence_identity_denominator="Number of aligned residue pairs (not including the gaps)",
    )
    table(
        "_ma_alignment",
        ordinal_id=range(1, 2 * len(ids) + 1),
        alignment_id=sorted([*ids, *ids]),
        target_template_flag=[1, 2] * len(ids),
        sequence=[row for both in rows for row in both],
    )


def add_quality(table: Table, model: Model, has_pae: bool) -> None:
    ids, numbers = range(1, 3 + has_pae), range(1, len(model.sequence) + 1)
    kinds, modes = ["pLDDT", "pLDDT", "PAE"][: len(ids)], ["global", "local", "local-pairwise"]
    table(
        "_ma_qa_metric", id=ids, name=kinds, type=kinds, mode=modes[: len(ids)], software_group_id=1
    )
    plddt = 100 * model.confidence.astype(float)
    mean = round(float(plddt.mean()), 2)
    table("_ma_qa_metric_global", ordinal_id=1, model_id=1, metric_id=1, metric_value=mean)
    table(
        "_ma_qa_metric_local",
        ordinal_id=numbers,
        model_id=1,
        label_asym_id="A",
        label_seq_id=numbers,
        label_comp_id=[*map(residue_name, model.sequence)],
        metric_id=2,
        metric_value=plddt.round(2).tolist(),
    )


def pae_loop(sequence: str, pae: np.ndarray) -> str:
    """Written as text, since a table of a million rows takes gigabytes as Python's strings."""
    labels = [f"A {i} {residue_name(letter)}" for i, letter in enumerate(sequence, 1)]
    residue = ("label_asym_id", "label_seq_id", "label_comp_id")
    both = (f"{column}_{side}" for side in "12" for column in residue)
    columns = ("ordinal_id", "model_id", *both, "metric_id", "metric_value")
    rows = (
        "".join(
            f"{i * len(labels) + j} 1 {first} {second} 3 {error:.1f}\n"
            for j, (second, error) in enumerate(zip(labels, pae[i].tolist(), strict=True), 1)
        )
        for i, first in enumerate(labels)
    )
    return "".join(["\nloop_\n", *(f"{PAIRWISE}.{column}\n" for column in columns), *rows])


def as_modelcif(model: Model) -> str:
    pae = model.pae if len(model.sequence) <= LONGEST_WITH_PAE else None
    if pae is None and model.pae is not None:
        log.warning(
            "the PAE of over %d residues is left out of ModelCIF; --pae (write_pae) writes it",
            LONGEST_WITH_PAE,
        )
    document = to_document(model.as_template())
    alignments = [one for one in model.alignments if len(one.pairs)]
    table = partial(set_table, document.sole_block())
    query = next((in_ascii(one.query.name) for one in model.alignments), "query")
    add_model(table, query, [in_ascii(one.template.name) for one in alignments])
    if alignments:
        add_templates(table, [one.template for one in alignments])
        add_alignments(table, alignments)
    add_quality(table, model, pae is not None)
    return document.as_string() + ("" if pae is None else pae_loop(model.sequence, pae))
