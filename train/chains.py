"""Whole chains as training data, and which domains and chains to align them to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template
from train.dataset import Domain
from train.splits import SPLITS, is_held_out, superfamily
from train.structures import read_named
from train.tables import read_table

PER_CLUSTER = 2
"""Further near copies would only add weight to proteins that are often studied."""


def with_unresolved(protein: Template) -> str:
    sequence, places = protein.in_full()
    letters = np.array(list(sequence.lower()))
    letters[places] = list(protein.sequence)
    return "".join(letters)


def read_chains(folder: Path, table: Path, domains: Mapping[str, Domain]) -> dict[str, Domain]:
    """A chain is held out if a domain in it is. `domains` are those that were read before."""
    clusters = defaultdict(list)
    for row in read_table(table, "id", "split"):
        if row["split"].lower() not in SPLITS:
            raise InputError(f"{table}: {row['id']}'s split is not one of {', '.join(SPLITS)}")
        if row["id"] in domains:
            raise InputError(f"{table}: {row['id']} is also the id of a domain")
        clusters[row.get("cluster") or row["id"]].append(row)
    rows = {row["id"]: (c, row) for c, same in clusters.items() for row in same[:PER_CLUSTER]}
    holding = any(domain.part == "holdout" for domain in domains.values())
    chains = {}
    for name, protein in read_named(folder, rows).items():
        cluster, row = rows[name]
        hits = [hit.split(":") for hit in row.get("domains", "").split()]
        if any(len(hit) < 2 for hit in hits):
            raise InputError(f"{table}: {name}'s domains are not written as RANGE:LABEL")
        labels, part = list(dict.fromkeys(hit[1] for hit in hits)), row["split"].lower()
        if holding and part == "train" and any(map(is_held_out, labels)):
            part = "holdout"
        full = with_unresolved(protein) if row.get("extent") == "whole" else ""
        chain = Domain.of(protein, " ".join(labels), part)
        chains[name] = replace(chain, full=full, cluster=cluster)
    return chains


def relatives(
    chains: Mapping[str, Domain], labels: Mapping[str, str], rng: np.random.Generator
) -> list[tuple[str, str]]:
    """For each domain in a chain: one of `labels` of its family and two of its superfamily. For
    each chain: another that shares a family, which is often a close homolog."""
    of_domains: dict[str, list[str]] = defaultdict(list)
    of_chains: dict[str, list[str]] = defaultdict(list)
    for name, sccs in labels.items():
        of_domains[sccs].append(name)
        of_domains[superfamily(sccs)].append(name)
    found: dict[tuple[str, str], None] = {}
    for name, chain in chains.items():
        own = chain.sccs.split()
        groups = [of_domains[g] for sccs in own for g in (sccs, *[superfamily(sccs)] * 2)]
        groups.append([other for sccs in own for other in of_chains[sccs]])
        found |= {(name, group[rng.integers(len(group))]): None for group in groups if group}
        for sccs in own:
            of_chains[sccs].append(name)
    return list(found)
