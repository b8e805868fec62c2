"""Domains, loose stretches and permutants, on chains made from the example structures."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import jaxthread
from jaxthread import Alignment, build_model, tm_score
from jaxthread.aligners.domains import Contacts, bodies, split
from jaxthread.io.coordinates import write_chain
from jaxthread.io.hits import as_table
from jaxthread.io.structure import read_template
from jaxthread.modelling.placing import strung
from jaxthread.modelling.restraining import disulfides
from jaxthread.values.distances import Distogram, Ranges
from jaxthread.values.parts import in_part, in_whole, part_of
from jaxthread.values.proteins import Protein

LINKER = "GSGSGESKSTGSGSKPGSGE"
TAIL = "MGSSHHHHHHSSGLVPRGSHMASMTGGQQMGRGS"


def contacts(length, *folded):
    strengths, held = np.zeros((length, length)), np.zeros(length, bool)
    for residues in folded:
        strengths[np.ix_(residues, residues)], held[residues] = 6 / len(residues), True
    return Contacts(strengths, held)


def test_an_inserted_domain_a_linker_and_a_tail_are_told_apart():
    wanted = np.r_[30:90, 170:230], np.r_[90:170], np.r_[236:330]
    given_contacts = contacts(370, *wanted)
    found = split(given_contacts)
    assert [d.tolist() for d in found] == [d.tolist() for d in wanted]
    assert [body[[0, -1]].tolist() for body in bodies(found, given_contacts, [])] == [
        [30, 229],
        [236, 329],
    ]
    given_contacts.strengths[110:120, 300:310] = 0.1
    assert bodies(found, given_contacts, [])[0].tolist() == list(range(30, 330))
    assert split(contacts(140)) == ()


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32 - 1), linker=st.integers(0, 40), tail=st.integers(0, 150))
def test_strung_bodies_keep_their_shapes_and_stay_apart(capsid, seed, linker, tail):
    shape, starts = capsid.alpha_carbons, tail + (70 + linker) * np.arange(3)
    members = [np.arange(start, start + 70) for start in starts]
    trace = strung(starts[-1] + 75, [(own, shape) for own in members], seed)
    for own in members:
        assert_allclose(pdist(trace[own]), pdist(shape), atol=1e-3)
    assert min(cdist(trace[members[k][2:]], trace[members[k + 1][2:]]).min() for k in (0, 1)) > 3.5
    assert_allclose(np.linalg.norm(np.diff(trace, axis=0), axis=1), 3.8, atol=0.7)


def test_a_part_keeps_its_distances_and_its_alignment(capsid):
    residues = np.r_[5:20, 40:60]
    known = Ranges(np.array([[6, 41], [6, 30]]), np.array([[0, 8.0]] * 2), np.ones(2))
    query = Protein(name="q", sequence=capsid.sequence, distances=known)
    part = part_of(query, residues)
    assert part.distances.pairs.tolist() == [[1, 16]]
    whole = Distogram.of_points(capsid.alpha_carbons)
    assert_array_equal(whole.among(residues).probabilities[1, 16], whole.probabilities[6, 41])

    pairs = np.column_stack([np.arange(70)] * 2)
    inside = in_part(Alignment(query, capsid, pairs, np.full(70, 0.9), 5, 0.8), part, residues)
    assert part.identical(capsid, inside.pairs).all()
    inside = replace(inside, probable=(np.array([16 * 70 + 41]), np.array([255])))
    back = in_whole(inside, query, residues)
    assert_array_equal(back.pairs, pairs[residues])
    assert np.argwhere(back.marginals).tolist() == [[41, 41]]


def test_each_cysteine_takes_its_likeliest_free_partner():
    distogram = np.zeros((20, 20, 14))
    for (i, j), chance in {(0, 10): 0.8, (5, 10): 0.6, (5, 15): 0.3, (1, 19): 0.9}.items():
        distogram[i, j, 0] = distogram[j, i, 0] = chance
    assert disulfides("CAAAA" * 4, distogram)[[0, 5, 10, 15, 1]].tolist() == [10, 15, 0, 5, 1]


@pytest.fixture(scope="module")
def folder(capsid, examples, tmp_path_factory):
    place = tmp_path_factory.mktemp("templates")
    other = read_template(examples / "templates/1A7G.cif.gz")
    for template in (capsid, other):
        write_chain(place / f"{template.name}.pdb", template)
    return place, other


def test_two_domains_and_a_tag_are_found_built_apart_and_doubted(capsid, folder):
    (place, other), start = folder, len(TAIL)
    hits = jaxthread.search(TAIL + capsid.sequence + LINKER + other.sequence, place)
    assert sorted((hit.domains, hit.name) for hit in hits) == [
        ((0,), capsid.name),
        ((1,), other.name),
    ]
    header, *rows = (line.split("\t") for line in as_table(hits).splitlines())
    assert {row[header.index("domain")] for row in rows} == {"1", "2"}

    model = build_model(hits)
    first, second = (domain.residues for domain in model.domains)
    assert [domain.templates for domain in model.domains] == [(capsid.name,), (other.name,)]
    assert tm_score(model.alpha_carbons[start : start + 70], capsid.alpha_carbons) > 0.93
    assert tm_score(model.alpha_carbons[-len(other) :], other.alpha_carbons) > 0.93
    assert cdist(model.alpha_carbons[first], model.alpha_carbons[second]).min() > 4
    assert model.pae[np.ix_(first, first)].mean() < 6 < 15 < model.pae[np.ix_(first, second)].mean()
    assert model.confidence[:20].max() < 0.5 < model.confidence[first].mean()
    assert np.linalg.norm(model.alpha_carbons[0] - model.alpha_carbons[20]) > 15


def test_a_circular_permutant_follows_its_template_in_two_pieces(capsid):
    order = np.r_[33:70, 0:33]
    sequence = capsid.sequence[33:] + "GGSGG" + capsid.sequence[:33]
    model = build_model(jaxthread.align(sequence, capsid))
    assert len(model.alignments) == 2
    trace = np.delete(model.alpha_carbons, slice(37, 42), 0)
    assert tm_score(trace, capsid.alpha_carbons[order]) > 0.75


def test_a_given_alignment_is_followed_even_out_of_register(capsid):
    pairs = np.column_stack([np.arange(68), np.arange(2, 70)])
    query = Protein(name="q", sequence=capsid.sequence)
    model = build_model(Alignment(query, capsid, pairs, np.ones(68), 20, 1))
    assert np.linalg.norm(model.alpha_carbons[:68] - capsid.alpha_carbons[2:], axis=1).mean() < 0.6
